"""GluonCV's training scripts, which are in its repository but not in its package."""

import hashlib
import math
import re
from pathlib import Path

import cv2
import mxnet as mx
import numpy as np
import pytest
from gluoncv.model_zoo import get_model
from kit import make_up_weights, python

ANNOTATION = """<annotation><size><width>80</width><height>60</height></size><object>
<name>cat</name><difficult>0</difficult>
<bndbox><xmin>{}</xmin><ymin>10</ymin><xmax>{}</xmax><ymax>50</ymax></bndbox>
</object></annotation>"""

# The scripts insist on a pretrained backbone, so GluonCV is told the checksum of a made-up one.
LAUNCHER = """
import runpy, sys
from gluoncv.model_zoo import model_store
_, model_store._model_sha1["mobilenet0.25"], *sys.argv = sys.argv
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def make_up_voc():
    for year, split in [(2007, "trainval"), (2012, "trainval"), (2007, "test")]:
        root = Path(f".mxnet/datasets/voc/VOC{year}")
        for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        (root / f"ImageSets/Main/{split}.txt").write_text("5\n30\n")
        for left in (5, 30):
            picture = np.random.randint(0, 80, (60, 80, 3), np.uint8)
            picture[10:50, left : left + 40] = 255
            cv2.imwrite(str(root / f"JPEGImages/{left}.jpg"), picture)
            (root / f"Annotations/{left}.xml").write_text(ANNOTATION.format(left, left + 40))


def make_up_backbone():
    """Returns the file's checksum."""
    net, draft = get_model("mobilenet0.25"), Path(".mxnet/models/draft")
    make_up_weights(net)
    net(mx.nd.zeros((1, 3, 32, 32)))
    draft.parent.mkdir()
    net.save_parameters(str(draft))
    checksum = hashlib.sha1(draft.read_bytes()).hexdigest()
    draft.rename(draft.with_name(f"mobilenet0.25-{checksum[:8]}.params"))
    return checksum


@pytest.mark.parametrize(
    ("script", "model", "loss"),
    [
        ("ssd/train_ssd.py", "ssd_300_mobilenet0.25_voc", "CrossEntropy"),
        ("yolo/train_yolo3.py", "yolo3_mobilenet0.25_voc", "ObjLoss"),
    ],
    ids=["ssd", "yolo3"],
)
def test_script(request, script, model, loss):
    checkout = request.config.getoption("gluoncv")
    if checkout is None:
        pytest.skip("it needs --gluoncv")
    make_up_voc()
    Path("launch.py").write_text(LAUNCHER)
    options = "--network=mobilenet0.25 --gpus= --batch-size=2 --num-workers=1 --epochs=3"
    options += " --val-interval=3 --save-interval=1"
    log = python(
        "launch.py", make_up_backbone(), checkout / "scripts/detection" / script, *options.split()
    )
    losses = [float(x) for x in re.findall(rf"Training cost.*?{loss}=([^,\s]+)", log)]
    assert len(losses) == 3 and all(map(math.isfinite, losses))
    assert losses[-1] < losses[0]
    assert "mAP=" in log
    get_model(model, pretrained_base=False).load_parameters(str(max(Path().glob("*_0002*.params"))))
