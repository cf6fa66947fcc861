import pytest

from edgefirst_assets.config import config_in, find_config, load_config, store_of
from edgefirst_assets.errors import ConfigError

MODEL = '[models.m]\npath = "m.onnx"\n'


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "c.toml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "c.toml")


def test_without_a_file_the_defaults_hold(tmp_path):
    config = load_config(tmp_path / "absent.toml")
    assert (config.sessions, config.store, config.models) == (tmp_path / "sessions", tmp_path / "store", {})
    assert [config.scores_group(group) for group in ("train", "val", None)] == [False, True, True]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file_however_it_was_saved(tmp_path, encoding):
    config = load(tmp_path, f'sessions = "../Aufnahmé"\n{MODEL}size = 320'.replace("\n", "\r\n"), encoding)
    assert config.sessions == tmp_path.parent / "Aufnahmé"
    assert (config.models["m"].path, config.models["m"].size) == (tmp_path / "m.onnx", (320, 320))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sesions = "x"', "unknown key `sesions`. Did you mean `sessions`?"),
        (MODEL + "treshold = 0.2", "`models.m`: unknown key `treshold`. Did you mean `threshold`?"),
        (MODEL + 'store = "x"', "`store` belongs above the first [table]"),
        (MODEL + 'fit = "box"', "`models.m.fit`: Input should be 'letterbox', 'pad', 'resize' or 'crop'"),
        (MODEL + "threshold = 25", "`models.m.threshold`: Input should be less than or equal to 1, not 25"),
        (MODEL + "normalize = { mean = [0.5] }", "`models.m.normalize.std`: this is missing"),
        (MODEL + 'predictions = "p"', "set either `path`"),
        ('[models.my-model]\npath = "m"', "Use letters, digits and `_` only"),
        (MODEL + '[gate]\ncandidate = "x"\nrules = [{metric = "box.ap", min = 0.1}]', "Models: m"),
        (MODEL + '[gate]\ncandidate = "m"\nrules = [{metric = "box.ap", max_drop = 0.1}]', "Set `baseline`"),
        (MODEL + '[gate]\ncandidate = "m"\nrules = [{metric = "box.ap"}]', "`gate.rules[0]`: a rule needs"),
        ('store = "sessions/out"', "`store` and `sessions` overlap"),
        ('schedule = "nightly"', "`schedule`: 'nightly' is not a cron expression"),
        ('schedule = "0 25 * * *"', "is not a cron expression"),
        ('store = "~no_such_user"', "`store`: ~no_such_user starts with the home folder of no known user"),
        ('explorer_url = "http://localhost:99999"', "is not the address of a host"),
        ("sessions = ", "is not valid TOML"),
    ],
)
def test_a_mistake_gets_one_line_with_the_file_the_key_and_the_remedy(tmp_path, text, message):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, text)
    (line,) = str(caught.value).splitlines()
    assert line.startswith(str(tmp_path / "c.toml"))
    assert message in line


def test_an_unknown_home_folder_is_no_crash(tmp_path):
    (tmp_path / "c.toml").write_text('store = "~no_such_user"')
    assert store_of(tmp_path / "c.toml") == tmp_path / "store"
    with pytest.raises(ConfigError, match="~no_such_user does not exist"):
        config_in("~no_such_user")


def test_a_config_named_by_the_environment_must_exist(monkeypatch, tmp_path):
    monkeypatch.setenv("EDGEFIRST_ASSETS_CONFIG", str(tmp_path / "absent.toml"))
    with pytest.raises(ConfigError, match=r"absent\.toml"):
        find_config()


@pytest.mark.parametrize(("key", "scheme"), [("store", "s3"), ("sessions", "gs"), ("classes", "s3")])
def test_an_address_is_not_taken_for_a_folder(tmp_path, key, scheme):
    (tmp_path / "c.toml").write_text(f'{key} = "{scheme}://bucket/x"')
    with pytest.raises(ConfigError, match=f"{scheme}://bucket/x is a URL"):
        load_config(tmp_path / "c.toml")


def test_a_folder_in_a_bucket_as_people_type_it(tmp_path):
    for typed in ("s3://bucket", "s3://bucket/", "s3://my.bucket-1/a b/c/"):
        (tmp_path / "c.toml").write_text(f'sessions = "{typed}"')
        config = load_config(tmp_path / "c.toml")
        assert str(config.sessions) == config.model_dump(mode="json")["sessions"] == typed.removesuffix("/")
    for typed in ("s3://", "s3:///bucket", "s3://bucket//x", "s3://key:secret@bucket/x"):
        (tmp_path / "c.toml").write_text(f'sessions = "{typed}"')
        with pytest.raises(ConfigError, match="is not a folder in a bucket"):
            load_config(tmp_path / "c.toml")


@pytest.mark.parametrize(
    "name",
    [
        "edgefirst_assets.toml",
        "edgefirst-assets.toml.txt",
        "Edgefirst-Assets.TOML",
        "edgefirst-assets.yaml",
        ".edgefirst-assets.toml",
        "edgefirst.toml",
        "edgefrist-asset.toml",
    ],
)
def test_a_config_under_nearly_its_name_is_named(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(ConfigError, match=f"{name} is not read"):
        load_config(tmp_path / "edgefirst-assets.toml")


def test_other_files_are_not_taken_for_the_config_unless_they_hold_a_gate(tmp_path):
    (tmp_path / "edgefirst-assets").mkdir()
    for name in ("pyproject.toml", "edgefirst.yaml", "edgefirst.json", "assets.toml"):
        (tmp_path / name).write_text("[tool]")
    assert load_config(tmp_path / "edgefirst-assets.toml").gate is None
    (tmp_path / "ci.toml").write_text("[gate]")
    with pytest.raises(ConfigError, match=r"ci\.toml is not read"):
        load_config(tmp_path / "edgefirst-assets.toml")
