"""Camera messages of ROS 1, ROS 2 and protobuf, packed here by hand, and other containers of video."""

import io
import struct

import numpy as np
import pytest

from edgefirst_assets_tests.captures.building import encoded, finding, warnings
from edgefirst_assets_tests.captures.test_containers import FRAMES, shown, video

writing = pytest.importorskip("mcap.writer")

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
PADDED = np.pad(RGB[..., ::-1].reshape(6, 24), ((0, 0), (0, 4))).tobytes()


def ros(version, *fields):
    """After a header. A whole number takes four bytes and a bool one. Text and bytes follow their length."""
    message = bytes(12) if version == 1 else b"\x00\x01\x00\x00" + bytes(8)
    for field in ("cam", *fields):
        if isinstance(field, bool):
            message += bytes([field])
            continue
        message += bytes(-len(message) % 4 * (version == 2))
        content = field.encode() + bytes(version - 1) if isinstance(field, str) else field
        message += (
            struct.pack("<I", field) if isinstance(field, int) else struct.pack("<I", len(content)) + content
        )
    return message


def protobuf(**fields):
    message = b""
    for name, value in fields.items():
        number = int(name[1:]) << 3
        if isinstance(value, int):
            message += bytes([number | 5]) + struct.pack("<I", value)
        else:
            message += bytes([number | 2, len(value) & 127 | 128, len(value) >> 7]) + value
    return message


def mcap_of(schema, encoding, message, topics=("/cam",)):
    buffer = io.BytesIO()
    writer = writing.Writer(buffer)
    writer.start()
    for topic in topics:
        channel = writer.register_channel(topic, encoding, writer.register_schema(schema, encoding, b""))
        writer.add_message(channel, 0, message, 0)
    writer.finish()
    return buffer.getvalue()


MESSAGES = [
    ("sensor_msgs/CompressedImage", "ros1", ros(1, "png", encoded(RGB))),
    ("sensor_msgs/Image", "ros1", ros(1, 6, 8, "bgr8", False, 28, PADDED)),
    ("sensor_msgs/msg/Image", "cdr", ros(2, 6, 8, "rgb8", False, 24, RGB.tobytes())),
    (
        "sensor_msgs/msg/Image",
        "cdr",
        ros(2, 6, 8, "rgb16", True, 48, (RGB.astype(int) * 257).astype(">u2").tobytes()),
    ),
    ("foxglove_msgs/msg/RawImage", "cdr", ros(2, 8, 6, "bgr8", 28, PADDED)),
    ("foxglove.CompressedImage", "protobuf", protobuf(f2=encoded(RGB), f3=b"png")),
    ("foxglove.RawImage", "protobuf", protobuf(f2=8, f3=6, f4=b"bgr8", f5=28, f6=PADDED)),
]


@pytest.mark.parametrize("message", MESSAGES, ids=[each[0] for each in MESSAGES])
def test_each_kind_of_message_gives_its_pixels(project, message):
    capture = project.read({"drive.mcap": mcap_of(*message)})
    np.testing.assert_array_equal(project.frames(capture)[0].rgb(), RGB)
    assert warnings(capture) == []


@pytest.mark.parametrize(
    ("encoding", "step", "data"),
    [
        ("bayer_rggb8", 8, np.tile(np.array([[200, 100], [100, 50]], np.uint8), (3, 4)).tobytes()),
        ("bayer_gbrg8", 8, np.tile(np.array([[100, 50], [200, 100]], np.uint8), (3, 4)).tobytes()),
        ("yuv422_yuy2", 16, bytes([123, 91, 123, 175]) * 24),
        ("yuv422", 16, bytes([91, 123, 175, 123]) * 24),
        ("nv12", 8, bytes([123]) * 48 + bytes([91, 175]) * 12),
    ],
)
def test_raw_encodings_keep_their_colours(project, encoding, step, data):
    capture = project.read(
        {"drive.mcap": mcap_of("sensor_msgs/Image", "ros1", ros(1, 6, 8, encoding, False, step, data))}
    )
    np.testing.assert_allclose(project.frames(capture)[0].rgb()[3, 4], (200, 100, 50), atol=2)


def test_a_thermal_topic_takes_a_range(project):
    values = (7400 + np.arange(48) * 5).astype("<u2")
    capture = project.read(
        {
            "drive.mcap": mcap_of(
                "sensor_msgs/Image", "ros1", ros(1, 6, 8, "mono16", False, 16, values.tobytes())
            )
        }
    )
    assert warnings(capture) == ["flat_frame"]
    (frame,) = project.frames(project.read({"session.toml": "pixel_range = [7400, 7655]"}))
    np.testing.assert_array_equal(frame.rgb()[..., 0].ravel(), values - 7400)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (mcap_of("sensor_msgs/Imu", "ros1", b""), "no camera topic, only /cam (sensor_msgs/Imu)"),
        (mcap_of("foxglove.RawImage", "flatbuffer", b""), "encoded as flatbuffer"),
        (mcap_of(*MESSAGES[1], topics=("/left", "/right")), "camera_topic"),
        (mcap_of("sensor_msgs/Image", "ros1", ros(1, 6, 8, "nv24", False, 8, b"")), "`nv24`"),
    ],
    ids=range(4),
)
def test_a_sound_recording_is_never_called_damaged(project, content, named):
    failure = project.read({"drive.mcap": content}).failure
    assert named in failure
    assert "is damaged" not in failure


@pytest.mark.parametrize("version", [1, 2])
def test_a_ros_bag(project, version):
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    folder = project.add({})
    store = get_typestore(Stores.ROS1_NOETIC if version == 1 else Stores.ROS2_HUMBLE)
    with (
        rosbag1.Writer(folder / "a.bag") if version == 1 else rosbag2.Writer(folder / "bag", version=8) as bag
    ):
        topic = bag.add_connection("/cam", "sensor_msgs/msg/CompressedImage", typestore=store)
        for time in (1, 2):
            bag.write(topic, time, ros(version, "png", encoded(RGB // time)))
    np.testing.assert_array_equal([frame.rgb() for frame in project.frames(project.read())], [RGB, RGB // 2])


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [
        ("a.ts", "mpegts", "libx264"),
        ("a.flv", "flv", "libx264"),
        ("a.wmv", "asf", "wmv2"),
        ("a.ivf", "ivf", "libvpx"),
    ],
)
def test_other_containers(project, name, container, codec):
    assert shown(project.frames(project.read({name: video(container, codec)}))) == list(range(FRAMES))


def test_a_second_stream_is_named(project):
    import av

    with av.open(str(project.add({}) / "a.mkv"), "w") as container:
        streams = [container.add_stream("libx264", 10, width=8, height=6) for _ in range(2)]
        for stream in streams:
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(RGB)), *stream.encode()])
    assert "stream 1" in finding(project.read(), "unread_frames")["cause"]


def test_a_compressed_bayer_mosaic_is_in_colour(project):
    mosaic = np.tile(np.uint8([[200, 90], [90, 10]]), (3, 4))
    message = ros(1, "bayer_rggb8; png compressed bayer_rggb8", encoded(mosaic))
    capture = project.read({"drive.mcap": mcap_of("sensor_msgs/CompressedImage", "ros1", message)})
    assert project.frames(capture)[0].rgb()[2, 2].tolist() == [200, 90, 10]


def test_a_depth_topic_is_not_the_camera(project):
    topics = ("/camera/color/image_raw", "/camera/depth/image_raw/compressedDepth")
    capture = project.read({"drive.mcap": mcap_of(*MESSAGES[1], topics)})
    assert capture.frames["file"][0] == f"drive.mcap/{topics[0]}/0"
