"""The explorer's pages, from a real server."""

import base64
import io
import json
import re
import shutil
import zipfile
from collections import Counter

import numpy as np
import polars as pl
import pytest
from PIL import Image

from edgefirst_assets_tests.explorer.conftest import blocked_toy, exploring, links
from edgefirst_assets_tests.models.graphs import constant_model
from edgefirst_assets_tests.toy import MODEL, write_detector

AWKWARD = '<img src=x onerror="a()"> & #?=%2F 行人'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    toy = blocked_toy(tmp_path_factory.mktemp("site") / "project")
    with exploring(toy.config) as client:
        yield client


def count(client, address):
    return int(re.search(r'id="count">([\d,]+) object', client.get(address).text)[1].replace(",", ""))


def test_a_rule_leads_to_all_of_its_objects_page_by_page(site):
    first = dict(links(site.get("/").text))
    address, frames = first["All its objects"], []
    assert count(site, address) == count(site, first["Lost against toy"]) == 33
    while address:
        page = links(site.get(address).text)
        frames += [href for _, href in page if href.startswith("/frame")]
        address = dict(page).get("Next")
    assert len(set(frames)) == len(frames) == 33
    table = pl.read_csv(io.BytesIO(site.get(first["Missed"].replace("/objects", "/objects.csv")).content))
    assert table.select("label", "outcome").rows() == [("dog", "missed")] * 33


def test_every_count_on_the_first_page_is_what_its_link_lists(site):
    counts = [(int(words), href) for words, href in links(site.get("/").text) if words.isdecimal()]
    assert len(counts) == 5  # cats found; dogs lost and missed; two cells of the matrix
    assert [count(site, href) for _, href in counts] == [amount for amount, _ in counts]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", 66),
        ("model=toy&outcome=missed", 0),
        ("session=a&session=c&label=CAT", 22),
        ("attribute.light=Night&cause=not_seen", 11),
        ("size=large", 0),
        ("min_score=0.5&max_score=1&label=", 33),
        ("outcome=lost&page=99", 33),
        ("change=gained", 0),
    ],
)
def test_filters(site, query, expected):
    assert count(site, f"/objects?{query}") == expected


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/objects?lable=dog", 400, "Unknown filter"),
        ("/objects?outcome=wrong", 400, "false_alarm"),
        ("/objects?min_score=high", 400, "not a score"),
        ("/objects?model=other", 400, "toy, blind"),
        ("/objects?model=toy&change=lost", 400, "no baseline"),
        ("/frame?session=a&name=labels.json", 404, "no such frame"),
        ("/frame?session=a&name=f000&frame=x", 400, "number"),
        ("/session?session=..", 404, "no session"),
        ("/history/none/report.html", 400, "no run"),
        ("/edgefirst-assets.toml", 404, "Not Found"),
    ],
)
def test_a_wrong_address_is_explained(site, address, status, said):
    answer = site.get(address)
    assert (answer.status_code, said in answer.text) == (status, True)


def test_it_answers_only_to_its_own_names_and_only_to_reads(site):
    assert site.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    assert site.get("/", headers={"Host": "localhost:1"}).status_code == 200
    assert site.post("/").status_code == 405
    run = site.get("/state").json()["run"]
    assert site.get(f"/runs/{run}").headers["location"] == "/"
    assert [site.get(f"/history/{run}/{name}").status_code for name in ("report.html", "run.json")] == [
        200,
        404,
    ]


def test_an_unlabelled_frame_shows_what_the_models_see(site):
    page = site.get(dict(links(site.get("/session?session=raw").text))["f000"]).text
    assert "This session has no labels" in page and page.count(">cat 0.90<") == 2


def test_it_follows_the_store_and_never_writes(blocked, no_report):
    def files():
        return {path: path.stat().st_mtime_ns for path in blocked.folder.rglob("*")}

    with exploring(blocked.config) as client:
        assert "stale" not in client.get("/").text
        (blocked.sessions / "a/f000.png").unlink()
        before = files()
        assert "These results are stale" in client.get("/").text
        assert client.get("/objects?session=a").text.count("This frame has gone") == 2
        assert "This frame has gone" in client.get("/frame?session=a&name=f000").text
        assert client.get("/session?session=a").status_code == 200 and files() == before
        blocked.write_frame("a", "f000", {0: "cat", 8: "dog"})
        write_detector(blocked.folder / "blind.onnx")
        blocked.run_steps()
        assert "blind may ship" in client.get("/").text and count(client, "/objects?outcome=missed") == 0
        assert [words for words, _ in links(client.get("/history").text)].count("JSON") == 2
        shutil.rmtree(blocked.store / "validation_metrics")
        assert "may ship" not in client.get("/").text
        assert "earlier results" in client.get("/objects").text


def test_findings_archives_and_awkward_names(toy, no_report):
    toy.configure("max_excluded = 0.9", MODEL)
    with exploring(toy.config) as client:
        assert "No results yet" in client.get("/").text and not toy.store.exists()
        toy.add_session(AWKWARD, frames=20)
        labels = toy.labels(AWKWARD)
        labels.write_text(labels.read_text().replace('"dog"', json.dumps(AWKWARD)))
        for index in range(16):
            (toy.sessions / AWKWARD / f"f{index:03}.png").write_text("broken")
        toy.add_session("packed")
        with zipfile.ZipFile(toy.sessions / "zipped.zip", "w") as archive:
            for path in (toy.sessions / "packed").iterdir():
                archive.write(path, path.name)
        shutil.rmtree(toy.sessions / "packed")
        toy.run_steps()
        seen, due, visits = {}, ["/"], Counter()
        while due:
            address = due.pop(0)
            kind = address.partition("?")[0], "zipped" in address
            visits[kind] += 1
            if visits[kind] > 6:
                continue
            seen[address] = page = client.get(address)
            is_data = page.headers["content-type"].startswith(("application/json", "text/csv"))
            assert page.status_code == 200 and (is_data or "<img src=x" not in page.text), address
            due += sorted({href.partition("#")[0] for _, href in links(page.text)} - {*seen, *due})
    pages = [page.text for page in seen.values()]
    assert any(all(f"f{index:03}.png" in page for index in range(16)) for page in pages)
    assert "data:image/jpeg" in next(
        page.text for address, page in seen.items() if "frame?session=zipped" in address
    )


def test_the_report_and_the_explorer_count_alike(toy):
    """One dog is taken for a cat, one is missed, and a cat is seen where there is none."""
    toy.write_frame("a", "f", {0: "cat", 1: "cat", 2: "cat"})
    toy.write_labels("a", {"f": {0: "cat", 1: "dog", 3: "dog"}})
    toy.run_steps()
    with exploring(toy.config) as client:
        pages = client.get("/").text, (toy.store / "validation_metrics/report.html").read_text()
    tables = [page.partition('id="confusion"')[2].partition("</table>")[0] for page in pages]
    assert [re.findall(r">\s*([1-9])\s*<", table) for table in tables] == [["1", "1", "1", "2"]] * 2


def test_a_class_map_s_tile_tints_its_own_pixels(toy, no_report):
    """The left half is road. The model takes the top half for road."""
    scores = np.zeros((1, 2, 64, 64), np.float32)
    scores[0, 1, :32], scores[0, 0, 32:] = 1, 1
    constant_model(toy.folder, [scores[0]], shape=(1, 3, 64, 64))
    toy.configure(models='[models.m]\npath = "model.onnx"\nlabels = ["background", "road"]')
    for folder, pixels in {
        "images": np.zeros((64, 64)),
        "masks": np.tile(np.arange(64) < 32, (64, 1)),
    }.items():
        (toy.sessions / "a" / folder).mkdir(parents=True)
        Image.fromarray(pixels.astype(np.uint8)).save(toy.sessions / "a" / folder / "f.png")
    toy.run_steps()
    with exploring(toy.config) as client:
        page = client.get("/objects?label=road&outcome=missed").text
    (encoded,) = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", page)
    quarters = np.array(
        Image.open(io.BytesIO(base64.b64decode(encoded))).convert("L").resize((2, 2), Image.BOX)
    )
    assert (quarters > 20).tolist() == [[False, False], [True, False]]
