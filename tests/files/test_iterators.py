"""The iterators over tables, lists and images."""

import numpy as np
import pytest

import minimx as mx
from minimx import nd


def test_an_augmenter_follows_its_attributes():
    normalize = mx.image.ColorNormalizeAug([0, 0, 0], None)
    normalize.mean = np.ones(3)
    assert normalize(nd.ones((2, 2, 3))).sum() == 0


def test_an_empty_index_beside_records_is_reported(tmp_path):
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    writer = mx.recordio.MXIndexedRecordIO(*paths, "w")
    writer.write(b"without a key")
    writer.close()
    with pytest.warns(RuntimeWarning, match=r"a\.idx is empty"):
        assert mx.recordio.MXIndexedRecordIO(*paths, "r").read() == b"without a key"


def test_a_csv_of_integers_is_exact_and_its_getters_give_arrays(tmp_path):
    (tmp_path / "data").write_text(f"{2**53 + 1},-3\n1e2,4.0\n")
    (tmp_path / "labels").write_text("5\n6\n")
    paths = {"data_csv": tmp_path / "data", "label_csv": tmp_path / "labels"}
    rows = mx.io.CSVIter(**paths, data_shape=(2,), batch_size=2, dtype="int64")
    batch = next(rows)
    assert batch.data[0] is rows.getdata() and batch.label[0] is rows.getlabel()
    assert rows.getdata().asnumpy().tolist() == [[2**53 + 1, -3], [100, 4]]
    assert rows.getlabel().dtype == rows.provide_label[0].dtype == np.float32


def test_images_are_refused_with_the_errors_that_scripts_catch():
    image = nd.zeros((3, 4, 4))
    with pytest.raises(ValueError, match="not both"):
        mx.image.imrotate(image, 10, zoom_in=True, zoom_out=True)
    with pytest.raises(TypeError, match="floats"):
        mx.image.imrotate(image.astype("uint8"), 10)
    with pytest.raises(TypeError, match="one angle"):
        mx.image.imrotate(image, nd.array([10, 20]))
    with pytest.raises(ValueError, match="imread"):
        mx.image.imdecode("picture.png")


@pytest.fixture
def picture(tmp_path):
    path = str(tmp_path / "a.png")
    pytest.importorskip("cv2").imwrite(path, np.zeros((4, 4, 3), "uint8"))
    return path


def test_the_pad_of_rolled_over_images_counts_the_last_epochs(picture):
    listed = [[label, picture] for label in range(4)]
    images = mx.image.ImageIter(3, (3, 4, 4), imglist=listed, last_batch_handle="roll_over")
    assert [batch.pad for batch in images] == [0]
    images.reset()
    batch = next(images)
    assert (batch.label[0].asnumpy().tolist(), batch.pad) == ([3, 0, 1], 1)


def test_a_subclass_can_augment_boxes_itself(picture):
    class Halved(mx.image.ImageDetIter):
        def augmentation_transform(self, data, label):
            return super().augmentation_transform(data, label / 2)

    boxes = Halved(1, (3, 4, 4), imglist=[[2, 5, 0, 0, 0, 1, 1, picture]])
    assert next(boxes).label[0].asnumpy().tolist() == [[[0, 0, 0, 0.5, 0.5]]]


@pytest.mark.parametrize("cell", ["inf", "nan", "3000000000", "-1e10"])
def test_a_cell_that_no_integer_holds_is_refused_with_its_line(cell, tmp_path):
    (tmp_path / "data").write_text(f"1\n{cell}\n")
    with pytest.raises(mx.MXNetError, match=r"line 2: .* has no value in int32"):
        mx.io.CSVIter(data_csv=tmp_path / "data", data_shape=(1,), batch_size=1, dtype="int32")
