"""The Jinja environment, which escapes and truncates every value that a template prints."""

import functools
import re

import jinja2
from markupsafe import Markup, escape

from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.report.formatting import metric_change, metric_value, printable, short_name
from edgefirst_assets.text.wording import counted


def render(template: str, **values: object) -> str:
    return environment_of().get_template(template).render(values)


@functools.cache
def environment_of(*packages: str) -> jinja2.Environment:
    """Return an environment that loads the templates of `packages` as well as the report's."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(each) for each in (*packages, "edgefirst_assets.report")]
        ),
        autoescape=True,
        finalize=_bounded,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "name": short_name,
        "value": metric_value,
        "change": metric_change,
        "meaning": lambda metric: all_metrics()[metric].meaning,
        "counted": counted,
        "prose": _prose,
        "breakable": _breakable,
        "thousands": "{:,}".format,
        "percent": "{:.2%}".format,
    }
    environment.tests["cost"] = lambda metric: all_metrics()[metric].is_cost
    return environment


def _bounded(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(sentence: str) -> Markup:
    """Escape a message, and render the keys and names between its backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(sentence)))))


def _breakable(name: str) -> Markup:
    """Escape a name, and let a line break between its words, which dots and underscores join."""
    return Markup("<wbr>").join(re.split(r"(?<=[^\d][._/])(?=\w)", printable(name)))
