import polars as pl

from edgefirst_assets.schema.columns import ANNOTATIONS, frames_of


def frames(*files, image_ids=None):
    """Frames of 200 x 100 pixels. `s_001.camera.jpeg` is frame 1 of the sequence `s`."""
    rows = []
    for index, file in enumerate(files):
        stem = file.rpartition("/")[2].partition(".")[0]
        name, frame = (stem.split("_")[0], int(stem.split("_")[1])) if ".camera" in file else (stem, None)
        image_id = image_ids and str(image_ids[index])
        row = {"name": name, "frame": frame, "file": file, "image_id": image_id, "content": f"c{index}"}
        rows.append({**row, "size": [200, 100], "orientation": 1, "session": "s"})
    return frames_of(pl.DataFrame(rows, ANNOTATIONS))
