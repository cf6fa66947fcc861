"""Whatever happens in a bucket ends as it does on disk."""

import json
import shutil
import time
import zipfile
from collections import Counter

import pytest

from edgefirst_assets.buckets import downloads, s3
from edgefirst_assets.commands.freeze import freeze_set
from edgefirst_assets.errors import BucketError, ConfigError, SessionChangedError
from edgefirst_assets.orchestration import sensor as sensor_module
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.storage.tables import read_table
from edgefirst_assets_tests.browser import browser_page  # noqa: F401
from edgefirst_assets_tests.buckets.relay import CUT_SHORT, DENY, HANG_UP, SLOW_DOWN, Relay
from edgefirst_assets_tests.buckets.server import BUCKET, WEED, Mirror, Server
from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.explorer.conftest import blocked_toy, exploring
from edgefirst_assets_tests.explorer.test_in_a_browser import walk_to_a_frame
from edgefirst_assets_tests.labelling.tools import contents, export_cvat, shown
from edgefirst_assets_tests.orchestration.driving import Sensor
from edgefirst_assets_tests.pipeline.test_random_edits import Editor, current_contents
from edgefirst_assets_tests.processes import free_port, running, wait_for
from edgefirst_assets_tests.toy import MODEL, STOCK_COMMAND, Toy, cell_box, numbers

pytestmark = pytest.mark.s3


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not WEED.exists():
        unavailable("SeaweedFS is not installed: run scripts/install_s3_server.sh")
    with Server(tmp_path_factory.mktemp("s3")).serving() as server:
        yield server


@pytest.fixture
def relay(server, monkeypatch):
    relay = Relay(server.port)
    with relay.relaying() as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
        s3._file_system.cache_clear()
        yield relay


class Twin(Toy):
    """The same project as `disk`, with its sessions and imported results in a bucket."""

    def __init__(self, disk, server):
        super().__init__(disk.folder.with_name("twin"))
        self.sessions.rmdir()
        self.disk = disk
        (disk.folder / "device").mkdir()
        self.mirror, self.device = (Mirror(server, disk.folder / name) for name in ("sessions", "device"))

    def sync(self):
        self.mirror.sync()
        self.device.sync()
        shutil.copy(self.disk.folder / "toy.onnx", self.folder)
        config = self.disk.config.read_text().replace('"device"', f'"{self.device.url}/"')
        self.config.write_text(f'sessions = "{self.mirror.url}"\n{config}')

    def assert_as_on_disk(self):
        self.sync()
        assert numbers(self.run_steps()) == numbers(self.disk.run_steps())
        assert current_contents(self) == current_contents(self.disk)
        for path in [*self.disk.store.glob("annotations/*"), *self.disk.store.glob("findings/*")]:
            if path.stem in self.disk.project().sessions:
                rows = str(read_table(self.store / path.parent.name / path.name).rows())
                assert rows.replace(self.mirror.url, str(self.disk.sessions)) == str(read_table(path).rows())


@pytest.fixture
def twin(toy, server, relay, no_report):
    downloads.forget_downloads()
    return Twin(toy, server)


def test_the_server_listens_on_loopback_alone(server):
    listening = [each for each in server.process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("seed", range(3))
def test_arrivals_edits_and_deletions(toy, twin, seed):
    editor = Editor(toy, seed)
    for _ in range(5):
        twin.assert_as_on_disk()
        for _ in range(3):
            editor.edit()
    editor.add_session()
    editor.remove_session()
    twin.assert_as_on_disk()


def test_more_objects_than_a_page_are_each_downloaded_once_and_then_only_what_changes(toy, twin, relay):
    scenes = toy.add_session("a", 1100)
    toy.add_session("b")
    twin.sync()
    twin.run_steps()
    assert Counter(relay.downloads()) == Counter(path.name for path in toy.sessions.glob("*/*"))
    downloads.forget_downloads()
    twin.mirror.server.put(f"{twin.mirror.prefix}/a/f000.png", (toy.sessions / "a/f000.png").read_bytes())
    twin.run_steps()
    assert relay.downloads() == []
    toy.write_labels("a", scenes | {"f1099": {3: "dog"}})
    twin.sync()
    assert twin.states()["a"] == "stale"
    assert relay.downloads() == []
    twin.run_steps()
    assert set(relay.downloads()) - {"labels.json"} <= {"f000.png"}
    twin.assert_as_on_disk()
    assert twin.results()["sessions"]["a"]["frames"] == 1100


def test_frames_that_were_read_just_after_their_upload_are_not_downloaded_again(
    toy, twin, relay, monkeypatch
):
    monkeypatch.setattr(time, "time_ns", lambda: 0)  # as if the server's clock were ahead of ours
    scenes = toy.add_session("a")
    twin.sync()
    twin.run_steps()
    relay.downloads()
    toy.write_labels("a", scenes | {"f000": {3: "dog"}})
    twin.sync()
    twin.run_steps()
    assert relay.downloads() == ["labels.json"]


def test_more_sessions_than_a_page(twin, server):
    for number in range(1005):
        server.put(f"{twin.mirror.prefix}/s{number}/session.toml", b"")
    twin.sync()
    assert len(twin.project().sessions) == 1005


def test_containers_odd_names_and_a_session_larger_than_what_is_kept(toy, twin, shared, monkeypatch):
    monkeypatch.setattr(s3, "_PART_BYTES", 100_000)
    monkeypatch.setattr(downloads, "_PACK_BYTES", 1000)
    monkeypatch.setattr(downloads, "_MAX_PACKS", 1)
    toy.add_session("café + 100% [a]?", 30)
    (toy.sessions / "café + 100% [a]?/session.toml").write_text('site = "north"')
    (toy.sessions / "café + 100% [a]?/.DS_Store").write_text("")
    toy.add_session("packed")
    with zipfile.ZipFile(toy.sessions / "packed.zip", "w") as archive:
        for path in (toy.sessions / "packed").iterdir():
            archive.write(path, path.name)
    shutil.rmtree(toy.sessions / "packed")
    shutil.copytree(shared / "data/video/TUD-Campus", toy.sessions / "video")
    shutil.copytree(shared / "data/caffe_lmdb", toy.sessions / "caffe")
    shutil.copy(shared / "data/recordings/aruco_images.bag", toy.sessions)
    (toy.sessions / "cut.mp4").write_bytes(b"no video")
    (toy.sessions / "loose.json").write_text("{}")
    twin.assert_as_on_disk()
    assert Counter(twin.states().values()) == {"current": 4, "unlabelled": 1, "failed": 1}
    assert f"{twin.mirror.url}/cut.mp4 is not a readable recording" in twin.get_status()["cut"].reason
    assert twin.project().loose_files == ["loose.json"]


@pytest.mark.parametrize("dataset", ["client-2.19.0/staged", "client-2.19.0/vd", "validator/mix"])
def test_one_edgefirst_dataset(toy, twin, shared, dataset):
    shutil.copytree(shared / "data/edgefirst" / dataset, toy.sessions, dirs_exist_ok=True)
    twin.assert_as_on_disk()
    assert all(source.share for source in twin.project().sessions.values())


def test_imported_results_as_a_file_and_as_a_folder(toy, twin, relay):
    toy.configure(models='[models.toy]\npredictions = "device"\nlabels = ["cat", "dog"]')
    for name in "ab":
        toy.add_session(name)
    (toy.folder / "device/b").mkdir()
    for score in (0.9, 0.1):
        result = {"image_id": 0, "category_id": 0, "bbox": cell_box(0), "score": score}
        (toy.folder / "device/a.json").write_text(json.dumps([result]))
        (toy.folder / "device/b/f000.txt").write_text(f"0 0.125 0.125 0.25 0.25 {score}")
        twin.assert_as_on_disk()
        assert twin.metric("box.recall") == (0.25 if score > 0.5 else 0)
    relay.downloads()
    twin.run_steps()
    assert relay.downloads() == []
    (toy.folder / "device/b/f000.txt").write_text("0 a b")
    twin.assert_as_on_disk()
    assert f"{twin.device.url}/b" in (reason := twin.get_status()["b"].reason)
    assert "edgefirst-assets-" not in reason


def test_a_set_frozen_on_disk_holds_in_the_bucket(toy, twin):
    toy.add_session("a")
    twin.sync()
    files = [freeze_set(each.project(), "v1", None, force=False)[0] for each in (toy, twin)]
    assert files[0].read_bytes() == files[1].read_bytes()


def test_labels_come_back_to_a_session_in_the_bucket(toy, twin, command):
    toy.add_session("a")
    for index in range(4):
        toy.write_frame("raw", f"f{index}", {index: "cat", 15 - index: "dog"})
    twin.assert_as_on_disk()
    for project in (toy, twin):
        folder, config = project.folder / "batch", ("--config", project.config)
        assert command("pick", "--random", "--count", 2, folder, *config)[0] == 0
        assert command("import-labels", folder, export_cvat(folder, shown(folder)), *config)[0] == 0
    assert contents(twin.folder / "corrections") == contents(toy.folder / "corrections")
    twin.assert_as_on_disk()
    assert twin.results()["models"]["toy"]["frames"] == 4


@pytest.mark.parametrize("fault", [SLOW_DOWN, HANG_UP, CUT_SHORT])
def test_every_request_may_fail_once(toy, twin, relay, fault):
    toy.add_session("a")
    relay.fault = lambda path: fault if relay.requests.count(path) == 1 else None
    twin.sync()
    assert twin.run_steps()["complete"]
    assert Counter(relay.downloads()) == dict.fromkeys(["f000.png", "f001.png", "labels.json"], 2)
    twin.assert_as_on_disk()


def test_an_object_that_is_refused_fails_its_session_until_it_is_not(toy, twin, relay):
    toy.add_session("a", 200)
    twin.sync()
    relay.fault = lambda path: DENY if path.endswith("f007.png") else None
    assert not twin.run_steps()["complete"]
    assert f"{twin.mirror.url}/a/f007.png cannot be read: AccessDenied" in twin.get_status()["a"].reason
    relay.fault = lambda path: None
    twin.assert_as_on_disk()


def test_an_object_that_is_replaced_after_the_listing_is_not_taken_for_the_listed_one(toy, twin):
    toy.add_session("a")
    twin.sync()
    step = session_plan(twin.project(), "a").steps["annotations"]
    inputs = step.inputs()
    step.inputs = lambda: inputs
    toy.write_frame("a", "f000", {5: "dog"})
    twin.sync()
    with pytest.raises(SessionChangedError, match=r"a/f000\.png changed"):
        step.ensure()


def test_a_listing_that_fails_deletes_nothing(toy, twin, relay):
    for name in "ab":
        toy.add_session(name)
    twin.sync()
    twin.run_steps()
    files, sensor = twin.files(), Sensor(twin)
    sensor.instance.add_dynamic_partitions("sessions", ["a", "b"])
    for fault, listing in [(DENY, "delimiter"), (SLOW_DOWN, "%2Fb%2F"), (CUT_SHORT, "delimiter")]:
        relay.fault = lambda path, fault=fault, listing=listing: fault if listing in path else None
        with pytest.raises(BucketError, match="Stored results are untouched"):
            twin.run_steps()
        with pytest.raises(Exception, match="cannot be read"):
            sensor.tick()
        assert (pruned := twin.cli("prune", "--yes")).returncode or "Nothing to remove" in pruned.stdout
    relay.fault = lambda path: None
    for address, error in (("s3://no-such-bucket/x", BucketError), (f"s3://{BUCKET}/slip", ConfigError)):
        twin.configure(f'sessions = "{address}"')
        with pytest.raises(error, match=address):
            twin.run_steps()
    assert twin.files() == files
    assert sensor.instance.get_dynamic_partitions("sessions") == ["a", "b"]


def test_the_sensor_waits_for_uploads_and_deletions_to_settle(toy, twin, monkeypatch):
    toy.configure("settle_seconds = 100", MODEL)
    scenes, clock, later = toy.add_session("a", 3), time.time, 0
    monkeypatch.setattr(time, "time", lambda: clock() + later)
    twin.sync()
    sensor = Sensor(twin)
    assert "waiting for 100 quiet seconds" in sensor.tick()
    later = 200
    assert sensor.settle() == ["a", "validate_sessions"]
    (toy.sessions / "a/f002.png").unlink()
    toy.write_labels("a", {name: scenes[name] for name in ("f000", "f001")})
    twin.sync()
    assert "waiting for 100 quiet seconds" in sensor.tick()
    later = 400
    assert sensor.settle() == ["a", "validate_sessions"]
    assert twin.results()["sessions"]["a"]["frames"] == 2


def test_the_sensor_of_a_bucket_too_large_for_a_tick_still_sees_arrivals(toy, twin, monkeypatch):
    get_status = sensor_module.get_status
    monkeypatch.setattr(
        sensor_module, "get_status", lambda *given, **options: get_status(*given, **options | {"deadline": 0})
    )
    toy.configure("settle_seconds = 0")
    sensor = Sensor(twin)
    for name in "ab":
        toy.add_session(name)
        twin.sync()
        assert sensor.tick() == "validate_sessions"
        twin.run_steps()
        assert "edits wait for the schedule" in sensor.tick()


def test_a_ready_marker(toy, twin):
    toy.configure('ready_marker = ".done"')
    toy.add_session("a")
    twin.sync()
    assert twin.states() == {"a": "arriving"}
    (toy.sessions / "a/.done").touch()
    twin.assert_as_on_disk()
    assert twin.states() == {"a": "current"}


def test_the_server_goes_away_in_the_middle_of_a_run(toy, twin, server, tmp_path):
    for name in "abcd":
        toy.add_session(name, 100)
    twin.sync()
    log, direct = tmp_path / "log", {"AWS_ENDPOINT_URL": server.variables["AWS_ENDPOINT_URL"]}
    # While we hold a session's lock the run cannot finish before the server has gone.
    with (lock := twin.project().store.lock("d")), running(STOCK_COMMAND, twin.folder, log, **direct) as run:
        wait_for(lambda: any((twin.store / "annotations").iterdir()), "the first output")
        server.kill()
        lock.release()
        try:
            assert run.wait(120) == 1
        finally:
            server.start()
    assert "Stored results are untouched" in log.read_text()
    assert not (twin.store / "validation_metrics/metrics.arrow").exists()
    done = twin.cli("run", **direct)
    assert (done.returncode, "Traceback" in done.stdout) == (0, False), done.stdout
    assert numbers(twin.results()) == numbers(toy.run_steps())
    assert "data:image" in (twin.store / "validation_metrics/report.html").read_text()


@pytest.mark.parametrize(
    "planted",
    [
        {"AWS_ACCESS_KEY_ID": "hunter2key", "AWS_SECRET_ACCESS_KEY": "hunter2secret"},
        {"AWS_SESSION_TOKEN": "hunter2\ntoken"},
        {"AWS_ENDPOINT_URL": "http://user:hunter2@127.0.0.1:{port}"},
    ],
)
def test_credentials_are_in_no_output(toy, twin, planted):
    toy.add_session("a")
    twin.sync()
    twin.run_steps()
    variables = {name: value.format(port=free_port()) for name, value in planted.items()}
    finished = [twin.cli(*each, **variables) for each in (["run"], ["status", "--json"])]
    assert finished[0].returncode and "cannot be read" in finished[0].stdout
    assert "hunter2" not in "".join(each.stdout for each in finished)
    assert [
        path for path in twin.store.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ] == []


def test_the_explorer_shows_a_frame_from_the_bucket(server, relay, tmp_path, browser_page):  # noqa: F811
    twin = Twin(blocked_toy(tmp_path / "project"), server)
    shutil.copy(twin.disk.folder / "blind.onnx", twin.folder)
    twin.sync()
    twin.run_steps()
    with exploring(twin.config) as client:
        browser_page.goto(str(client.base_url))
        walk_to_a_frame(browser_page, 33)
        assert browser_page.locator("#photo").get_attribute("href").startswith("data:image/jpeg")
        browser_page.goto("about:blank")
