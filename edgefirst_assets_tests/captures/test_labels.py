"""Ordinary label files and their right results."""

import json

import numpy as np
import polars as pl
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from edgefirst_assets.imaging.masks import decode_class_map, decode_rle
from edgefirst_assets.schema.classes import BACKGROUND, class_key
from edgefirst_assets_tests.captures.building import (
    PHOTO,
    SIZE,
    boxes,
    coco,
    codes,
    encoded,
    finding,
    photo,
    table_bytes,
    voc,
)

CAT = [("a", "cat", 80, 40, 40, 20)]
LINE = "0 0.5 0.5 0.2 0.2"
TWO_PARTS = [[10, 10, 30, 10, 30, 40, 10, 40], [70, 10, 90, 10, 90, 40, 70, 40]]
CLEAN = {
    "a.txt": LINE + "\n",
    "a.xml": voc(("cat", 80, 40, 120, 60, 0)),
    "l.csv": "file,label,xmin,ymin,xmax,ymax\na.jpg,cat,80,40,120,60\n",
    "l.json": json.dumps(coco({"bbox": [80, 40, 40, 20]}), indent=1),
}
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
}


def darknet(project, text, **settings):
    return project.read({"a.jpg": PHOTO, "a.txt": text, "classes.txt": "cat\ndog"}, **settings)


@pytest.mark.parametrize("file", CLEAN)
@pytest.mark.parametrize("how", SAVED_AS)
def test_however_a_file_is_saved(project, file, how):
    save = SAVED_AS[how]
    capture = project.read({"a.jpg": PHOTO, file: save(CLEAN[file]), "classes.txt": save("cat\ndog\n")})
    assert (boxes(capture), codes(capture), capture.classes[0]) == (CAT, [], "cat")


@pytest.mark.parametrize(
    "text",
    [
        "0 0,5 0,5 0,2 0,2",
        "0,0.5,0.5,0.2,0.2",
        "0, 0.5, 0.5, 0.2, 0.2",
        "0;0,5;0,5;0,2;0,2",
        "0.0 .5 5e-1 .2 .2",
    ],
)
def test_darknet_in_other_locales(project, text):
    assert boxes(darknet(project, text)) == CAT


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("0,0,5,0,5,0,2,0,2", "wrong_units"),
        ("0 100 50 40 20", "wrong_units"),
        ("0 0.5 0.5 0.2", "bad_label"),
        ("0 0.5 0.5 0.2 0.2 0.9", "bad_label"),
        ("0 0.5 0.5 nan 0.2", "bad_label"),
        ("0 0.5 0.5 -0.2 0.2", "bad_label"),
        ("cat 0.5 0.5 0.2 0.2", "bad_label"),
        ("0.5 0.5 0.2 0.2 0", "bad_label"),
        ("2 0.5 0.5 0.2 0.2", "unknown_class"),
        ("-1 0.5 0.5 0.2 0.2", "unknown_class"),
    ],
)
def test_a_bad_line_is_named_and_never_background(project, text, code):
    capture = darknet(project, f"{LINE}\n\n{text}\n")
    assert capture.findings.select("code", "file", "line", "severity").rows() == [(code, "a.txt", 3, "error")]
    assert (capture.annotations.height, capture.excluded) == (0, 1)
    assert "a.txt, line 3" in capture.failure


def test_boxes_are_clipped_dropped_and_counted(project):
    capture = darknet(project, f"0 0.937 0.5 0.2 0.2\n1 0.5 0.5 0 0.2\n{LINE}\n{LINE}")
    assert boxes(capture) == [("a", "cat", 167.4, 40, pytest.approx(32.6), 20), *CAT]
    assert capture.findings.select("code", "line").rows() == [
        ("clipped_box", 1),
        ("empty_box", 2),
        ("duplicate_row", 4),
    ]
    assert capture.failure is None


def test_a_frame_whose_only_box_is_empty_stays(project):
    assert darknet(project, "0 0.5 0.5 0 0").annotations.select("kind", "label").rows() == [(None, None)]


def test_coco_values_are_untouched(project):
    box = [160.123456789, 0.1, 39.89, 1 / 3]
    capture = project.read({"a.jpg": PHOTO, "l.json": coco({"bbox": box, "area": 7.7}, {"bbox": box})})
    assert capture.annotations.select("box_pixels", "area").rows() == [(box, 7.7), (box, box[2] * box[3])]
    assert codes(capture) == ["duplicate_row"]


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        ({"bbox": [0.1, 0.1, 0.2, 0.2]}, "wrong_units"),
        ({"category_id": 5}, "unknown_class"),
        ({"bbox": [1, 2, 3]}, "bad_label"),
        ({"bbox": None}, "bad_label"),
        ({"image_id": 9}, "bad_label"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "bad_label"),
        ({"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "bad_label"),
        ({"segmentation": {"counts": [5, 5]}}, "bad_label"),
        ({"segmentation": {"counts": "55"}}, "bad_label"),
    ],
)
def test_bad_coco_entries(project, entry, code):
    capture = project.read({"a.jpg": PHOTO, "l.json": coco(entry)})
    assert (codes(capture), capture.excluded) == ([code], 1)


@pytest.mark.parametrize("kept", [0, 10, 100])
def test_a_cut_label_file_does_not_pass_for_no_labels(project, kept):
    assert "l.json" in project.read({"a.jpg": PHOTO, "l.json": CLEAN["l.json"][:kept]}).failure


def test_classes_are_named_whatever_their_ids(project):
    first = project.read(
        {"a.jpg": PHOTO, "l.json": coco({"category_id": 90}, categories={1: "dog", 90: "cat"})}
    )
    second = project.read({"a.jpg": PHOTO, "l.json": coco({}, categories={1: "cat", 3: "dog"})}, "t")
    assert boxes(first) == boxes(second)
    assert first.category_ids == {"1": "dog", "90": "cat"}


def test_spellings_and_aliases_make_one_class(project):
    names = ["Traffic Light", "traffic_light", "aeroplane", "airplane"]
    files = {"a.jpg": PHOTO, "a.xml": voc(*[(name, 1, 1, 20 + at, 20, 0) for at, name in enumerate(names)])}
    capture = project.read(files, aliases={"Aeroplane": "airplane"})
    assert capture.classes == ["Traffic Light", "airplane"]
    assert capture.annotations["label"].to_list() == ["Traffic Light"] * 2 + ["airplane"] * 2


@pytest.mark.parametrize(
    ("file", "text"),
    [
        *((name, "__background__\nno") for name in ("classes.txt", "labels.txt", "d/obj.names")),
        ("class_names.txt", "__ignore__\n_background_\nno"),
        ("data.yaml", "names: [background, no]"),
        ("data.yaml", "names:\n  1: no\n  0: Background"),
    ],
)
def test_where_names_are_found(project, file, text):
    capture = project.read({"a.jpg": PHOTO, "a.txt": "1 0.5 0.5 0.2 0.2", file: text})
    assert [class_key(name) for name in capture.classes] == [BACKGROUND, "no"]
    assert capture.annotations["label"].to_list() == ["no"]


def test_names_files_that_disagree(project):
    files = {"a.jpg": PHOTO, "a.txt": LINE, "classes.txt": "dog", "obj.names": "cat"}
    assert "names_file" in project.read(files).failure
    assert boxes(project.read({"session.toml": 'names_file = "obj.names"'})) == CAT


def test_a_repeated_name_is_two_classes(project):
    capture = project.read({"a.jpg": PHOTO, "a.txt": f"{LINE}\n1{LINE[1:]}", "classes.txt": "crane\ncrane"})
    assert capture.annotations["label"].to_list() == capture.classes == ["crane", "crane (2)"]


def test_two_parts_are_one_instance_and_rows_stay_aligned(project):
    objects = [
        {"segmentation": []},
        {"bbox": [10, 10, 80, 30], "segmentation": TWO_PARTS},
        {"bbox": [5, 5, 9, 9]},
    ]
    table = project.read({"a.jpg": PHOTO, "l.json": coco(*objects)}).annotations
    assert table["polygon"].list.len().to_list() == [None, 2, None]
    assert table["area"].to_list() == [1200, 1200, 81]
    mask = decode_rle(table["rle"][1], SIZE)
    assert (mask[20, 20], mask[20, 50], mask[20, 80]) == (1, 0, 1)


def test_every_form_of_mask_gives_the_same_run_lengths(project):
    rle = coco_mask.merge(coco_mask.frPyObjects(TWO_PARTS, 100, 200))
    flat = coco_mask.decode(rle).ravel("F")
    runs = np.diff(np.flatnonzero(np.diff(flat)) + 1, prepend=0, append=flat.size).tolist()
    forms = [TWO_PARTS, {"counts": runs}, {"counts": rle["counts"].decode()}]
    first = project.read({"a.jpg": PHOTO, "l.json": coco(*({"bbox": [], "segmentation": f} for f in forms))})
    half_size = encoded(coco_mask.decode(rle)[::2, ::2] > 0)
    table = pl.DataFrame({"name": ["a"], "label": ["cat"], "mask": [half_size]})
    second = project.read({"a.jpg": PHOTO, "t.arrow": table_bytes(table)}, "t")
    found = pl.concat([first.annotations, second.annotations]).select("rle", "box_pixels").rows()
    assert found == [(rle["counts"].decode(), [10, 10, 80, 30])] * 4


def test_crowds_and_difficult_objects_are_ignored(project):
    flags = ("ignore", "iscrowd", "difficult")
    crowd = project.read({"a.jpg": PHOTO, "l.json": coco({"iscrowd": 1}, {"iscrowd": "0"})})
    assert crowd.annotations.select(flags).rows() == [(True, True, False), (False, False, False)]
    difficult = project.read({"a.jpg": PHOTO, "a.xml": voc(("cat", 1.5, 2.25, 11, 12, 1))}, "t")
    assert difficult.annotations.select(*flags, "box_pixels").rows() == [
        (True, False, True, [1.5, 2.25, 9.5, 9.75])
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": ""},
        {"a.xml": voc()},
        {"l.json": coco()},
        {"l.csv": "file,label,xmin,ymin,xmax,ymax\na.jpg,,,,,"},
        {"t.arrow": table_bytes(pl.DataFrame({"name": ["a"]}))},
    ],
)
def test_a_whole_session_of_background_is_valid(project, files):
    capture = project.read({"a.jpg": PHOTO} | files)
    assert (capture.labelled, capture.failure, capture.bare_numbers) == (True, None, False)
    assert capture.annotations.select("name", "kind").rows() == [("a", None)]


@pytest.mark.parametrize(
    ("file", "setting", "names"),
    [
        ("a.txt", "", ["a", "b"]),
        ("a.xml", "", ["a"]),
        ("l.json", "", ["a"]),
        ("a.txt", 'unlabelled_images = "skip"', ["a"]),
        ("a.xml", 'unlabelled_images = "background"', ["a", "b"]),
    ],
)
def test_an_image_without_labels_follows_the_convention(project, file, setting, names):
    capture = project.read({"a.jpg": PHOTO, "b.jpg": PHOTO, file: CLEAN[file], "session.toml": setting})
    assert capture.annotations["name"].to_list() == names
    assert capture.findings.filter(file="b.jpg")["cause"].item().startswith("1 image without labels")
    assert (capture.excluded, capture.excluded_ids) == (0, [] if "b" in names else ["b"])


def test_a_label_without_its_image_counts_as_unusable(project):
    capture = project.read({"a.jpg": PHOTO, "a.txt": LINE, "b.txt": LINE, "README.txt": "2 notes"})
    assert (finding(capture, "missing_image")["file"], capture.excluded) == ("b.txt", 1)


def test_two_files_for_one_image_need_a_choice(project):
    capture = project.read({"a.jpg": PHOTO, "old.json": coco({}), "new.json": CLEAN["l.json"]})
    assert codes(capture) == ["conflicting_labels"]
    assert boxes(project.read({"session.toml": 'label_files = "new*"'})) == CAT


def test_xml_entities_are_not_expanded(project):
    text = '<!DOCTYPE annotation [<!ENTITY x "cat">]>' + voc(("&x;", 1, 1, 9, 9, 0))
    assert "entities" in project.read({"a.jpg": PHOTO, "a.xml": text}).failure


@pytest.mark.parametrize(
    "text",
    [
        "1.png,frog\n2.png,cat\n10.png,ship",
        "10,ship\n1,frog\n2,cat",
        "id,label\n2,cat\n10,ship\n1,frog\n",
        "Label;File Name\nship;10.png\nfrog;1.png\n;\ncat;2.png",
        "Labels of May\n\nid;label\n1;frog\n2;cat\n10;ship",
        "My labels,\n1,frog\n2,cat\n10,ship",
        "sep=;\n1;frog\n2;cat\n10;ship",
        "photo\tspecies\n1\tfrog\n2\tcat\n10\tship",
        ',id,label\n0,"train\\1.png","frog"\n1,2.png,cat\n2,10.png,ship',
        "frog,1.png\ncat,2.png\nship,10.png",
    ],
)
def test_csv_is_joined_by_file_name(project, text):
    capture = project.read({f"train/{index}.png": PHOTO for index in (1, 2, 10)} | {"labels.csv": text})
    assert capture.annotations.select("name", "label", "kind", "group").rows() == [
        ("1", "frog", "class", None),
        ("10", "ship", "class", None),
        ("2", "cat", "class", None),
    ]
    assert codes(capture) == []


@pytest.mark.parametrize(
    ("row", "code", "says"),
    [
        ("2,forg", "unknown_class", "`frog`"),
        ("2,", "bad_label", "no class"),
        ("2,frog,cat", "bad_label", "cells"),
    ],
)
def test_a_bad_csv_label_gets_no_default_class(project, row, code, says):
    files = {"1.png": PHOTO, "2.png": PHOTO, "classes.txt": "cat\nfrog", "l.csv": f"id,label\n1,cat\n{row}"}
    capture = project.read(files)
    assert capture.annotations["name"].to_list() == ["1"]
    assert finding(capture, code)["line"] == 3
    assert says in finding(capture, code)["cause"]


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,80,40,120,60",
        "image;label;x;y;width;height\na.jpg;cat;80,0;40,0;40,0;20,0",
        "image,label,cx,cy,w,h\na,cat,0.5,0.5,0.2,0.2",
        "a.jpg,80,40,120,60,cat",
    ],
)
def test_csv_boxes(project, text):
    assert boxes(project.read({"a.jpg": PHOTO, "l.csv": text})) == CAT


@pytest.mark.parametrize(
    "cells",
    ["1,024;4;40.5;20", "1.024;4;40,5;20", "1 024;4;40,5;20", "1,024.0;4;40.5;20", "1.024,0;4;40,5;20"],
)
def test_other_cells_show_which_mark_groups_thousands(project, cells):
    files = {"a.jpg": photo(size=(2000, 50)), "l.csv": f"file;label;x;y;w;h\na.jpg;cat\0;{cells}"}
    assert boxes(project.read(files)) == [("a", "cat", 1024, 4, 40.5, 20)]


@pytest.mark.parametrize("file", ["classes.txt", "data.yaml", "a.xml"])
def test_a_file_that_a_failed_export_left_empty(project, file):
    labels = {} if file == "a.xml" else {"a.txt": LINE}
    assert file in project.read({"a.jpg": PHOTO, file: ""} | labels).failure


def test_a_comma_that_may_group_thousands_is_a_finding(project):
    capture = project.read({"a.jpg": PHOTO, "l.csv": 'file,label,x,y,w,h\na.jpg,cat,"1,024",4,40,20'})
    assert "1,024" in finding(capture, "bad_label")["cause"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_columns_renames_and_drops(project, suffix):
    row = {"Bild": "a.jpg", "Art": "cat", "x": 80, "y": 40, "w": 40, "h": 20, "who": "x", "note": "n"}
    table = pl.DataFrame([row])
    project.add(
        {
            "a.jpg": PHOTO,
            f"labels.{suffix}": table.write_csv() if suffix == "csv" else table_bytes(table, parquet=True),
        }
    )
    assert "columns" in project.read().failure
    capture = project.read(
        {"session.toml": 'columns = { Art = "label", who = "" }'}, columns={"Bild": "name"}
    )
    assert boxes(capture) == CAT
    assert capture.annotations.columns[-2:] == ["corrected", "note"]


def test_a_log_is_not_taken_for_labels(project):
    capture = project.read({"a.jpg": PHOTO, "times.csv": "file,time\na.jpg,1700000000"})
    assert (capture.labelled, codes(capture)) == (False, [])
    capture = project.read({"exposures.csv": "file,time\na.jpg,1700000000"})
    assert (capture.labelled, codes(capture)) == (False, ["unread_file"])


def palette_png(indices):
    image = Image.fromarray(indices, "P")
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    return encoded(image)


@pytest.mark.parametrize(
    ("values", "save", "classes", "void"),
    [
        (np.uint8([0, 2, 255]), encoded, 3, 255),
        (np.uint8([0, 2, 255]), palette_png, 3, 255),
        (np.uint16([0, 255, 299]), encoded, 300, 65535),
    ],
)
def test_semantic_masks_keep_their_indices(project, values, save, classes, void):
    indices = np.resize(values, SIZE[::-1])
    names = [f"c{index}" for index in range(classes)]
    capture = project.read(
        {"images/a.jpg": PHOTO, "masks/a.png": save(indices), "labels.txt": "\n".join(names)}
    )
    assert (capture.semantic_labels, capture.ignore_index, codes(capture)) == (names, void, [])
    np.testing.assert_array_equal(decode_class_map(capture.annotations["mask"].item()), indices)
    assert capture.table_metadata()["mask_interpretation"] == "class_index"


@pytest.mark.parametrize(
    ("mask", "code"),
    [(encoded(np.full((100, 200), 7, np.uint8)), "unknown_class"), (PHOTO, "bad_label")],
    ids=["index", "colours"],
)
def test_bad_semantic_masks(project, mask, code):
    assert codes(project.read({"a.jpg": PHOTO, "masks/a.png": mask, "labels.txt": "a\nb"})) == [code]


def test_folders_name_classes(project):
    capture = project.read({"mask/1.png": PHOTO, "no mask/1.png": PHOTO, "no mask/2.png": PHOTO})
    assert capture.annotations.select("name", "label").rows() == [
        ("2", "no mask"),
        ("mask/1", "mask"),
        ("no mask/1", "no mask"),
    ]
    assert not project.read({"session.toml": 'format = "images"'}).labelled


def test_groups_are_kept_and_a_frame_in_two_is_a_finding(project):
    table = pl.DataFrame({"name": ["a", "b", "b"], "group": ["val", "val", "train"]})
    capture = project.read({"a.jpg": PHOTO, "b.jpg": PHOTO, "t.arrow": table_bytes(table)})
    assert capture.annotations.select("name", "group").rows() == [("a", "val"), ("b", "train")]
    assert finding(capture, "identical_images")["file"] == "b.jpg"


def test_exported_columns_hold_only_while_the_standard_ones_agree(project):
    entry = {"bbox": [10.123456789, 10, 80, 30], "area": 5.5, "segmentation": TWO_PARTS}
    original = project.read({"a.jpg": PHOTO, "l.json": coco(entry)}).annotations
    exact = ("box_pixels", "area", "rle", "image_id")
    again = project.read({"a.jpg": PHOTO, "t.arrow": table_bytes(original)}, "t").annotations
    assert again.select(exact).equals(original.select(exact))
    edited = original.with_columns(
        box2d=pl.Series([[0.5, 0.5, 0.2, 0.2]]), polygon=pl.col("polygon").list.head(1)
    )
    again = project.read({"t.arrow": table_bytes(edited)}, "t").annotations
    assert again.select("box_pixels", "area").row(0) == ([80, 40, 40, 20], 600)


@pytest.mark.parametrize(
    ("box", "metadata"),
    [
        ([0.4, 0.4, 0.6, 0.6], {"box2d_format": "xyxy"}),
        ([80, 40, 40, 20], {"box2d_format": "ltwh", "box2d_normalized": "false"}),
    ],
)
def test_edgefirst_box_metadata(project, box, metadata):
    table = pl.DataFrame({"name": ["a"], "label": ["cat"], "box2d": [box]})
    assert boxes(project.read({"a.jpg": PHOTO, "t.arrow": table_bytes(table, metadata)})) == CAT


def test_the_earliest_edgefirst_schema(project):
    columns = {"name": ["s"], "frame": [3], "label": ["cat"], "group": ["val"], "object_reference": ["o"]}
    types = {"name": pl.Categorical, "frame": pl.UInt64, "label": pl.Enum(["cat"]), "group": pl.Enum(["val"])}
    table = pl.DataFrame(columns | {"box2d": [[0.5, 0.5, 0.2, 0.2]], "pose": [[1.0, 2.0, 3.0]]}).cast(types)
    found = project.read({"s/s_3.camera.jpeg": PHOTO, "t.arrow": table_bytes(table)}).annotations
    assert found.select(*list(columns)[:4], "object_id", "pose").rows() == [
        ("s", 3, "cat", "val", "o", [1, 2, 3])
    ]


@pytest.mark.parametrize(
    ("setting", "says"), [('format = "cocoo"', "`coco`"), ("frame_stride = 0", "frame_stride")]
)
def test_bad_settings_name_the_key(project, setting, says):
    assert says in project.read({"a.jpg": PHOTO, "session.toml": setting}).failure
