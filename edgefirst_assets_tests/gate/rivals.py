"""A toy project in which imported results of a candidate, `new`, meet those of a baseline, `old`."""

import json

from edgefirst_assets_tests.toy import CLASSES, SIDE, Toy, cell_box

FRAMES = 12
DROP = '{ metric = "box.recall", max_drop = 0.1 }'


def scenes_of(frames):
    return {
        f"f{index}": {index % 4: "cat", 4 + index % 4: "cat", 8 + index % 8: "dog"} for index in range(frames)
    }


class Rivals(Toy):
    """Each frame has two cats and a dog. Both models find them all, unless told otherwise."""

    def __init__(self, folder, sessions="abc"):
        super().__init__(folder)
        self.gate(DROP)
        for name in sessions:
            self.add(name)

    def gate(self, *rules, top="", gate="", new="", old=""):
        models = "".join(
            f'[models.{name}]\npredictions = "{name}"\nlabels = ["cat", "dog"]\n{keys}\n'
            for name, keys in (("new", new), ("old", old))
        )
        table = f'[gate]\ncandidate = "new"\nbaseline = "old"\n{gate}\nrules = [{", ".join(rules)}]\n'
        self.configure(top, models + (table if rules else ""))

    def add(self, session, *, frames=FRAMES, misses=(), format="coco", settings=""):
        """`misses` are the classes that the candidate misses in this session."""
        scenes = scenes_of(frames)
        for name, scene in scenes.items():
            self.write_frame(session, name, scene)
        getattr(self, f"_write_{format}")(session, scenes)
        if settings:
            self.settle(session, settings)
        self.write_results("old", session, scenes)
        self.write_results("new", session, scenes, misses=misses, score=0.8)
        return scenes

    def settle(self, session, settings):
        (self.sessions / session / "session.toml").write_text(settings)

    def write_results(self, model, session, scenes, *, misses=(), score=0.9):
        rows = [
            {
                "file_name": f"{name}.png",
                "category_id": CLASSES.index(label),
                "bbox": cell_box(cell),
                "score": score,
            }
            for name, scene in scenes.items()
            for cell, label in scene.items()
            if label not in misses
        ]
        (self.folder / model).mkdir(exist_ok=True)
        self.results_file(model, session).write_text(json.dumps(rows))

    def results_file(self, model, session):
        return self.folder / model / f"{session}.json"

    def edit_results(self, model, edit, sessions=None):
        for session in sessions or [path.stem for path in (self.folder / model).iterdir()]:
            path = self.results_file(model, session)
            path.write_text(json.dumps(edit(json.loads(path.read_text()))))

    def judged(self):
        """The verdict, and its reasons as one text."""
        gate = self.run_steps()["gate"]
        return gate["verdict"], " ".join(gate["reasons"])

    def verdict(self):
        return self.judged()[0]

    def explained(self):
        return {key: count for key, count in self.results()["evidence"]["explained"].items() if count}

    def _write_coco(self, session, scenes):
        self.write_labels(session, scenes)

    def _write_darknet(self, session, scenes):
        folder = self.sessions / session
        (folder / "classes.txt").write_text("\n".join(CLASSES))
        (folder / "labels").mkdir()
        for name, scene in scenes.items():
            boxes = (
                (CLASSES.index(label), *(side / SIDE for side in cell_box(cell)))
                for cell, label in scene.items()
            )
            lines = (f"{label} {x + w / 2} {y + h / 2} {w} {h}\n" for label, x, y, w, h in boxes)
            (folder / "labels" / f"{name}.txt").write_text("".join(lines))

    def _write_voc(self, session, scenes):
        for name, scene in scenes.items():
            objects = "".join(
                f"<object><name>{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
                f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
                for cell, label in scene.items()
                for x, y, w, h in [cell_box(cell)]
            )
            (self.sessions / session / f"{name}.xml").write_text(f"<annotation>{objects}</annotation>")

    def _write_csv(self, session, scenes):
        rows = [
            f"{name}.png,{label},{','.join(map(str, cell_box(cell)))}"
            for name, scene in scenes.items()
            for cell, label in scene.items()
        ]
        (self.sessions / session / "labels.csv").write_text("\n".join(["file,label,x,y,w,h", *rows]))
