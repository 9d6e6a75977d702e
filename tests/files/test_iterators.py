"""The iterators over tables, lists and images."""

import numpy as np
import pytest

import minimx as mx
from minimx import nd
from minimx.contrib.io import DataLoaderIter
from minimx.gluon.data import ArrayDataset, DataLoader


def test_an_augmenter_follows_its_attributes():
    normalize = mx.image.ColorNormalizeAug([0, 0, 0], None)
    normalize.mean = np.ones(3)
    assert normalize(nd.ones((2, 2, 3))).sum() == 0


def test_a_csv_of_integers_is_exact_and_its_getters_give_arrays(tmp_path):
    (tmp_path / "data").write_text(f"{2**53 + 1},-3\n1e2,4.0\n")
    (tmp_path / "labels").write_text(f"{2**24 + 1}\n{2**62 + 1}\n")
    paths = {"data_csv": tmp_path / "data", "label_csv": tmp_path / "labels"}
    rows = mx.io.CSVIter(**paths, data_shape=(2,), batch_size=2, dtype="int64")
    batch = next(rows)
    assert batch.data[0] is rows.getdata() and batch.label[0] is rows.getlabel()
    assert rows.getdata().asnumpy().tolist() == [[2**53 + 1, -3], [100, 4]]
    assert rows.getlabel().dtype == rows.provide_label[0].dtype == np.int64
    assert rows.getlabel().asnumpy().tolist() == [2**24 + 1, 2**62 + 1]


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


@pytest.mark.parametrize("cell", ["inf", "nan", "3000000000", "-1e10", "1.5"])
def test_a_cell_that_no_integer_holds_is_refused_with_its_line(cell, tmp_path):
    (tmp_path / "data").write_text(f"1\n{cell}\n")
    with pytest.raises(mx.MXNetError, match=r"line 2: .* has no value in int32"):
        mx.io.CSVIter(data_csv=tmp_path / "data", data_shape=(1,), batch_size=1, dtype="int32")


def test_integer_labels_are_exact_or_refused(picture, tmp_path):
    large, data = 2**24 + 1, np.ones((1, 1))
    assert next(mx.io.NDArrayIter(data, np.array([large]))).label[0].asscalar() == large
    assert next(mx.io.NDArrayIter(data, np.array([7]))).label[0].dtype == np.float32
    (tmp_path / "a.lst").write_text(f"0\t{large}\t{picture}\n")
    images = mx.image.ImageIter(1, (3, 4, 4), path_imglist=tmp_path / "a.lst", dtype="int64")
    assert next(images).label[0].asscalar() == large
    with pytest.raises(mx.MXNetError, match="would round"):
        mx.recordio.pack((0, [1, large], 0, 0), b"")
    loader = DataLoader(ArrayDataset(data, np.array([large])), 1)
    with pytest.raises(mx.MXNetError, match="would round"):
        next(DataLoaderIter(loader))


def write_pictures(folder, ids):
    """Each record's own label and its key are its position."""
    with mx.recordio.MXIndexedRecordIO(folder / "a.idx", folder / "a.rec", "w") as writer:
        for key, number in enumerate(ids):
            writer.write_idx(
                key, mx.recordio.pack_img((0, key, number, 0), np.zeros((4, 4, 3), "u1"))
            )
    return {"path_imgrec": folder / "a.rec", "path_imgidx": folder / "a.idx"}


def record_iter(**options):
    return mx.io.ImageRecordIter(data_shape=(3, 4, 4), preprocess_threads=1, **options)


def image_iter(**options):
    return mx.image.ImageIter(data_shape=(3, 4, 4), **options)


def epoch(batches):
    """The labels, without the padding."""
    labels = ((batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches)
    return [label for values, pad in labels for label in values[: len(values) - pad]]


@pytest.mark.parametrize(
    "wrap", [lambda inner: inner, mx.io.PrefetchingIter, lambda inner: mx.io.ResizeIter(inner, 2)]
)
@pytest.mark.parametrize("kind", ["csv", "records", "images", "arrays", "loader"])
def test_an_epoch_after_a_hard_reset_has_every_row_once(kind, wrap, tmp_path):
    rows, csv, files = np.arange(5.0), tmp_path / "a.csv", write_pictures(tmp_path, range(5))
    np.savetxt(csv, rows)
    make = {
        "csv": lambda: mx.io.CSVIter(data_csv=csv, label_csv=csv, data_shape=(1,), batch_size=4),
        "records": lambda: record_iter(**files, batch_size=4),
        "images": lambda: image_iter(**files, batch_size=4, last_batch_handle="roll_over"),
        "arrays": lambda: mx.io.NDArrayIter(rows, rows, 4, last_batch_handle="roll_over"),
        "loader": lambda: DataLoaderIter(
            DataLoader(ArrayDataset(rows, rows), 4, last_batch="rollover")
        ),
    }
    batches = wrap(make[kind]())
    epoch(batches)
    for _ in range(2):
        batches.hard_reset()
        assert epoch(batches) == [0, 1, 2, 3, 4]


def test_rolling_over_goes_on_after_a_hard_reset():
    batches = mx.io.NDArrayIter(np.arange(5), np.arange(5), 4, last_batch_handle="roll_over")
    batches.hard_reset()
    batches.reset()
    assert epoch(batches) == [0, 1, 2, 3]
    batches.reset()
    assert next(batches).label[0].asnumpy().tolist() == [4, 0, 1, 2]


def test_shuffled_epochs_that_run_into_each_other_lose_no_record(tmp_path):
    batches, seen = (
        record_iter(**write_pictures(tmp_path, range(7)), batch_size=4, shuffle=True),
        [],
    )
    for _ in range(4):
        seen += [label for batch in batches for label in batch.label[0].asnumpy()]
        batches.reset()
    assert (np.sort(np.reshape(seen, (4, 7))) == np.arange(7)).all()


@pytest.mark.parametrize(
    ("make", "ids", "want"),
    [
        (image_iter, [0, 0, 0], [7, 8, 9]),
        (image_iter, [2, 1, 0], [7, 8, 9]),
        (record_iter, [0, 0, 0], [7, 8, 9]),
        (record_iter, [2, 1, 0], [9, 8, 7]),
    ],
)
def test_a_list_gives_each_record_its_own_label(make, ids, want, tmp_path):
    (listing := tmp_path / "a.lst").write_text("0\t7\ta\n1\t8\tb\n2\t9\tc\n")
    assert epoch(make(**write_pictures(tmp_path, ids), path_imglist=listing, batch_size=3)) == want


@pytest.mark.parametrize("make", [image_iter, record_iter])
def test_a_list_that_cannot_tell_records_apart_is_refused(make, tmp_path):
    files = write_pictures(tmp_path, [0, 0]) | {"path_imglist": tmp_path / "a.lst"}
    files["path_imglist"].write_text("0\t7\ta\n1\t8\tb\n")
    with pytest.raises(mx.MXNetError, match="share a number"):
        make(**files | {"path_imgidx": None}, batch_size=1)
    files["path_imglist"].write_text("0\t7\ta\n1\t8\tb\n1\t9\tc\n")
    with pytest.raises(mx.MXNetError, match="number 1 to images with different labels"):
        make(**files, batch_size=1)


@pytest.mark.parametrize("kind", [list, np.array, nd.array])
def test_normalizing_an_image_of_integers_gives_floats(kind, ctx):
    with ctx:
        image = nd.full((2, 2, 3), 100, dtype="uint8")
        got = mx.image.color_normalize(image, kind([123.5, 100, 50]), kind([0.5, 2, 4]))
    assert got[0, 0].asnumpy().tolist() == [-47, 0, 12.5]


def test_red_comes_first_beside_alpha():
    stored = np.full((2, 2, 4), [10, 100, 200, 7], "uint8")
    content = pytest.importorskip("cv2").imencode(".png", stored)[1].tobytes()
    assert mx.image.imdecode(content, -1).asnumpy()[0, 0].tolist() == [200, 100, 10, 7]
    assert mx.image.imdecode(content, -1, to_rgb=False).asnumpy()[0, 0].tolist() == [
        10,
        100,
        200,
        7,
    ]


def test_a_wide_float16_image_is_turned_pixel_for_pixel(ctx):
    stripes = nd.array(np.arange(2 * 3000).reshape(1, 2, 3000) % 2, ctx, "float16")
    np.testing.assert_allclose(
        mx.image.imrotate(stripes, 0).asnumpy(), stripes.asnumpy(), atol=0.01
    )


@pytest.mark.parametrize(
    ("kind", "label"), [(mx.image.ImageIter, [3]), (mx.image.ImageDetIter, [2, 5, 3, 0, 0, 1, 1])]
)
def test_an_augmenter_list_replaces_the_known_options_only(kind, label, picture):
    given = {"imglist": [[*label, picture]], "aug_list": []}
    assert next(kind(1, (3, 4, 4), **given, rand_mirror=False)).label[0].asnumpy().flat[0] == 3
    with pytest.raises(TypeError, match="did you mean 'shuffle'"):
        kind(1, (3, 4, 4), **given, shufle=True)
