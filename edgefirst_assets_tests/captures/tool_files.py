"""Files as labelling tools export them, for frames of SIZE."""

from edgefirst_assets_tests.captures.building import SIZE

WIDTH, HEIGHT = SIZE


def tag(kind, inside="", **attributes):
    return (
        f"<{kind} "
        + " ".join(f'{key}="{value}"' for key, value in attributes.items())
        + f">{inside}</{kind}>\n"
    )


def cvat_box(label, x, y, w, h, inside="", **more):
    return tag("box", inside, label=label, occluded=0, xtl=x, ytl=y, xbr=x + w, ybr=y + h, **more)


def cvat_image(name, *shapes, **more):
    return tag("image", "".join(shapes), id=0, name=name, width=WIDTH, height=HEIGHT, **more)


def cvat(*parts, meta=""):
    head = '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
    return f"{head}<meta><task>{meta}</task></meta>\n{''.join(parts)}</annotations>\n"


def labelme_shape(label, kind, *points, **more):
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}} | more


def labelme(name, *shapes, **more):
    size = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
    return (
        {"version": "5.5.0", "flags": {}, "shapes": list(shapes), "imagePath": name, "imageData": None}
        | size
        | more
    )


def studio_result(kind, label, value, **more):
    size = {"original_width": WIDTH, "original_height": HEIGHT, "image_rotation": 0}
    return (
        size
        | {"from_name": "label", "to_name": "image", "type": kind, "value": value | {kind: [label]}}
        | more
    )


def studio_box(label, x, y, w, h, rotation=0, **more):
    percent = {"x": x / 2, "y": y, "width": w / 2, "height": h, "rotation": rotation}
    return studio_result("rectanglelabels", label, percent, **more)


def studio_task(address, *results, under="annotations", **more):
    answer = {"id": 1, "completed_by": 1, "result": list(results), "was_cancelled": False}
    return {"id": 1, "data": {"image": address}, under: [answer | more]}


def seqinfo(length, name="walk"):
    return f"[Sequence]\nname={name}\nimDir=img1\nseqLength={length}\nimWidth={WIDTH}\nimHeight={HEIGHT}\n"
