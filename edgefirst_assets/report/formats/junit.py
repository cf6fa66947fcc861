"""The verdict, the rules and the sessions as JUnit test cases. A case fails only if the run does."""

from collections.abc import Sequence
from xml.etree import ElementTree

from edgefirst_assets.metrics.results import RECORDED_ONLY, GateResult
from edgefirst_assets.report.formatting import FORMAT_COMMENT, printable
from edgefirst_assets.results.run_result import RunResult, SessionSummary

_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(result: RunResult) -> str:
    root = ElementTree.Element("testsuites", name="edgefirst-assets")
    for gate in result.validation.gates:
        _add_gate(root, gate, f"gate.{gate.candidate}" if result.validation.ranking else "gate")
    complete = _add_case(ElementTree.SubElement(root, "testsuite", name="run"), "complete")
    if result.incomplete:
        _add_problem(complete, "error", "incomplete", result.incomplete)
    _add_sessions(root, result.sessions)
    for group in (root, *root):
        group.attrib |= {name: str(len(group.findall(f".//{tag}"))) for name, tag in _COUNTED_TAGS.items()}
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{FORMAT_COMMENT}\n{body}\n'


def _add_gate(root: ElementTree.Element, gate: GateResult, name: str) -> None:
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    verdict = _add_case(
        suite, f"{gate.candidate} may ship" + f", {RECORDED_ONLY}" * (gate.scope == "recorded")
    )
    if gate.verdict != "ship":
        _add_problem(verdict, "failure", gate.verdict, gate.reasons)
    for rule in gate.rules:
        case = _add_case(suite, rule.name)
        if rule.outcome == "pass":
            ElementTree.SubElement(case, "system-out").text = printable(rule.reason)
        else:
            # An inconclusive rule is no skipped test: CI would show that as green.
            _add_problem(case, "failure", rule.outcome, [rule.reason])


def _add_sessions(root: ElementTree.Element, sessions: Sequence[SessionSummary]) -> None:
    suite = ElementTree.SubElement(root, "testsuite", name="sessions")
    for session in sessions:
        case, reason = _add_case(suite, session.name), session.reason or session.state
        if session.state == "failed":
            _add_problem(case, "error", session.state, [reason])
        elif session.state != "current":
            ElementTree.SubElement(case, "skipped", message=printable(reason))


def _add_case(suite: ElementTree.Element, name: str) -> ElementTree.Element:
    classname = f"edgefirst-assets.{suite.attrib['name']}"
    return ElementTree.SubElement(suite, "testcase", classname=classname, name=printable(name), time="0")


def _add_problem(case: ElementTree.Element, tag: str, kind: str, sentences: Sequence[str]) -> None:
    problem = ElementTree.SubElement(case, tag, type=kind, message=printable(sentences[0]))
    problem.text = "\n".join(map(printable, sentences))
