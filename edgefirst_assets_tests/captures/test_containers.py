import io
import mmap
import struct
from fractions import Fraction

import lmdb
import numpy as np
import polars as pl
import pytest

from edgefirst_assets.captures.containers.caffe import CaffeLmdb, datum_message
from edgefirst_assets.errors import SessionChangedError
from edgefirst_assets_tests.captures.building import codes, encoded, finding, table_bytes, write
from edgefirst_assets_tests.conftest import unavailable

try:
    import av
    from mcap.writer import Writer
except ImportError:
    av = None

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
PLANES = RGB[..., ::-1].transpose(2, 0, 1)
FRAMES = 12


def write_lmdb(folder, values):
    folder.mkdir(parents=True)
    with lmdb.open(str(folder)) as environment, environment.begin(write=True) as transaction:
        for index, value in enumerate(values):
            transaction.put(b"%08d_dir/x.jpg" % index, value)


def datum(**fields):
    return datum_message()(**{"channels": 3, "height": 6, "width": 8} | fields).SerializeToString()


def test_raw_float_and_encoded_records(project):
    by_hand = b"\x08\x03\x10\x06\x18\x08\x22\x90\x01" + PLANES.tobytes() + b"\x28\x01"
    records = [
        by_hand,
        datum(float_data=PLANES.ravel(), label=0),
        datum(float_data=PLANES.ravel() / 255, label=1),
        datum(data=encoded(RGB), encoded=True, label=0),
    ]
    write_lmdb(project.sessions / "s", records)
    capture = project.read({"labels.txt": "cat\ndog"})
    assert capture.annotations["label"].to_list() == ["dog", "cat", "dog", "cat"]
    for frame in project.frames(capture):
        np.testing.assert_array_equal(frame.rgb(), RGB)
    database = CaffeLmdb(project.sessions / "s")
    assert (len(database), database.labels()) == (4, [1, 0, 1, 0])
    assert database[-1] == database["00000003_dir/x.jpg"]
    for index in (0, 1, 3):
        np.testing.assert_array_equal(database[index].values(), PLANES)


def test_bad_records_are_excluded_and_a_cut_database_is_refused(project):
    write_lmdb(project.sessions / "s", [datum(data=PLANES.tobytes(), label=1), datum(data=b"x"), b"\xff\xff"])
    assert codes(project.read({"labels.txt": "cat\ndog"})) == ["bad_image"] * 2
    content = (project.sessions / "s/data.mdb").read_bytes()
    assert "not a valid LMDB" in project.read({"data.mdb": content[:-4096]}, "t").failure


@pytest.mark.parametrize("page", [2, 3, 4, 5])
def test_a_blank_page_does_not_kill_the_reader(project, page):
    write_lmdb(project.root / "whole", [datum(data=PLANES.tobytes(), label=1)] * 300)
    content = bytearray((project.root / "whole/data.mdb").read_bytes())
    content[page * mmap.PAGESIZE : (page + 1) * mmap.PAGESIZE] = bytes(mmap.PAGESIZE)
    assert "not a valid LMDB" in project.read({"data.mdb": bytes(content)}).failure


@pytest.fixture
def video_extra():
    if av is None:
        unavailable("the video extra is not installed")


def picture(number):
    """Its red level gives its number."""
    return np.full((48, 64, 3), (20 * number, 128, 40), np.uint8)


def shown(frames):
    return [round(frame.rgb()[..., 0].mean() / 20) for frame in frames]


def video(container_format="mp4", codec="libx264", rotation=0, pictures=None):
    buffer, pictures = io.BytesIO(), pictures or [picture(number) for number in range(FRAMES)]
    with av.open(buffer, "w", container_format) as container:
        stream = container.add_stream(codec, 10, width=pictures[0].shape[1], height=pictures[0].shape[0])
        if rotation:
            stream.set_display_rotation(rotation)
        for each in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(each))))
        container.mux(stream.encode())
    return buffer.getvalue()


def cdr(*fields):
    message = b"\x00\x01\x00\x00" + bytes(8)
    for field in fields:
        message += bytes(-len(message) % 4) + struct.pack("<I", len(field)) + field
    return message


def camera_messages(form):
    if form == "jpeg":
        return [cdr(b"cam\0", b"jpeg\0", encoded(picture(number), "JPEG")) for number in range(FRAMES)]
    encoder = av.CodecContext.create(f"libx{form[1:]}", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 48, "yuv420p", Fraction(1, 10)
    encoder.options = {f"x{form[1:]}-params": "keyint=4:scenecut=0:bframes=0:repeat-headers=1:log-level=none"}
    frames = [av.VideoFrame.from_ndarray(picture(number)) for number in range(FRAMES)]
    packets = [packet for frame in [*frames, None] for packet in encoder.encode(frame)]
    return [cdr(b"camera\0", bytes(packet), form.encode() + b"\0") for packet in packets]


def mcap(form, messages=None):
    buffer = io.BytesIO()
    writer = Writer(buffer, chunk_size=1)
    writer.start()
    name = "sensor_msgs/msg/CompressedImage" if form == "jpeg" else "foxglove_msgs/msg/CompressedVideo"
    topic = "/camera/jpeg" if form == "jpeg" else "/camera/h264"
    camera = writer.register_channel(topic, "cdr", writer.register_schema(name, "ros2msg", b""))
    imu = writer.register_channel(
        "/imu", "cdr", writer.register_schema("sensor_msgs/msg/Imu", "ros2msg", b"")
    )
    for time, message in enumerate(messages or camera_messages(form)):
        writer.add_message(camera, time, message, time)
        writer.add_message(imu, time, b"x", time)
    writer.finish()
    return buffer.getvalue()


RECORDINGS = {
    "mp4": ("mp4", video),
    "mkv": ("mkv", lambda: video("matroska")),
    "avi": ("avi", lambda: video("avi")),
    "h264": ("h264", lambda: video("h264")),
    **{f"mcap {form}": ("mcap", lambda form=form: mcap(form)) for form in ("h264", "h265", "jpeg")},
}


@pytest.mark.parametrize("kind", RECORDINGS)
def test_a_recording_is_a_session_and_labels_join_by_number(project, video_extra, kind):
    suffix, build = RECORDINGS[kind]
    write(project.sessions, {f"s.{suffix}": build()})
    capture = project.read()
    assert capture.annotations.select("name", "frame").rows() == [("s", number) for number in range(FRAMES)]
    assert shown(project.frames(capture)) == list(range(FRAMES))

    table = pl.DataFrame({"name": "s", "frame": [0, 4, 9], "label": ["a", "b", "c"]})
    write(project.sessions, {"s.arrow": table_bytes(table)})
    capture = project.read(frame_stride=3)
    assert capture.annotations.select("frame", "label").rows() == [(0, "a"), (9, "c")]
    assert (capture.excluded, capture.failure, "s_4" in capture.excluded_ids) == (0, None, True)
    assert shown(project.frames(capture, order=slice(None, None, -1))) == [9, 0]


def test_darknet_labels_for_a_video_in_a_folder(project, video_extra):
    capture = project.read({"clip.mp4": video(), "labels/clip_0003.txt": "0 0.5 0.5 0.5 0.5"})
    assert capture.annotations.filter(kind="object").select("name", "frame").rows() == [("clip", 3)]
    project.add({"clip.mp4": video(codec="mpeg4")})
    with pytest.raises(SessionChangedError):
        project.frames(capture)


def test_a_rotated_video_is_upright(project, video_extra):
    capture = project.read({"clip.mp4": video(rotation=-90)})
    assert capture.annotations.select("size", "orientation").row(0) == ([48, 64], 6)
    assert project.frames(capture)[0].rgb().shape == (64, 48, 3)


def test_messages_before_the_first_keyframe_keep_their_numbers(project, video_extra):
    capture = project.read({"r.mcap": mcap("h264", camera_messages("h264")[2:])})
    assert capture.annotations["frame"].to_list() == list(range(2, 10))
    assert shown(project.frames(capture)) == list(range(4, 12))
    assert "2 frames before" in finding(capture, "left_out")["cause"]


def test_cut_recordings(project, video_extra):
    content = mcap("jpeg")
    capture = project.read({"r.mcap": content[: len(content) // 3]})
    assert (codes(capture), capture.failure) == (["cut_recording"], None)
    assert 0 < capture.annotations.height < FRAMES
    assert "r.mp4" in project.read({"r.mp4": video()[:600]}, "t").failure
