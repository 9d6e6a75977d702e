"""ImageDetRecordIter's boxes follow its pixels, and ImageIter's steps can be replaced."""

import numpy as np
import pytest

import minimx as mx

LABEL = [3, 6, 9, 1, 0.25, 0.5, 0.5, 0.75, 7]


@pytest.fixture
def records(tmp_path):
    """Black pictures with a red box. The last has a second object, without an area."""
    image = np.zeros((40, 80, 3), np.uint8)
    image[20:30, 20:40, 2] = 255
    writer = mx.recordio.MXRecordIO(str(tmp_path / "a.rec"), "w")
    for index, label in enumerate([LABEL] * 5 + [LABEL + [0] * 6]):
        header = mx.recordio.IRHeader(0, label, index, 0)
        writer.write(mx.recordio.pack_img(header, image, 3, ".png"))
    writer.close()
    return str(tmp_path / "a.rec")


def boxes(records, **options):
    return mx.io.ImageDetRecordIter(
        path_imgrec=records, data_shape=(3, 96, 96), batch_size=6, preprocess_threads=1, **options
    ).next()


@pytest.mark.parametrize(("mode", "size"), [("force", 96), ("fit", 48), ("shrink", 40)])
def test_a_row_has_the_images_size_and_its_padded_label(mode, size, records):
    batch = boxes(records, resize_mode=mode, mean_r=55, std_r=2, std_g=0, label_pad_width=16)
    row = [3, size, min(2 * size, 96), 9, *LABEL, *[-1] * 7]
    assert batch.label[0].asnumpy().tolist() == [row] * 6
    assert batch.data[0].max(axis=(0, 2, 3)).asnumpy().tolist() == [100, 0, 0]


@pytest.mark.parametrize("emit", ["center", "overlap"])
def test_boxes_stay_on_their_objects(emit, records):
    batch = boxes(
        records, rand_mirror_prob=0.5, rand_pad_prob=0.7, max_pad_scale=2, fill_value=0,
        rand_crop_prob=1, num_crop_sampler=2, min_crop_scales=0.4, crop_emit_mode=emit,
        min_crop_overlaps=[0.05, 0.1], inter_method=0, random_contrast_prob=1,
        max_random_contrast=0.2, random_illumination_prob=1, max_random_illumination=9,
    )  # fmt: skip
    labels = batch.label[0].asnumpy()
    assert len({tuple(row) for row in labels}) == 6
    for image, label in zip(batch.data[0].asnumpy(), labels):
        y, x = np.nonzero(image[0] > 128)
        corners = [x.min(), y.min(), x.max() + 1, y.max() + 1]
        np.testing.assert_allclose(label[8:12] * 96, corners, atol=1.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label_pad_width": 9}, "a label has 15"),
        ({"label_width": 9}, "not all labels"),
        ({"min_crop_scales": (0.1, 0.2)}, "needs one value"),
        ({"rand_mirror": True}, "did you mean 'rand_mirror_prob'"),
    ],
)
def test_bad_options_are_named(options, cause, records):
    with pytest.raises(mx.MXNetError, match=cause):
        boxes(records, **options)


def test_boxes_are_drawn(records):
    image = next(mx.image.ImageDetIter(2, (3, 40, 80), records).draw_next((0, 255, 0), 1))
    assert image[[20, 25, 5], 30].tolist() == [[0, 255, 0], [0, 0, 255], [0, 0, 0]]


def test_each_step_of_a_sample_can_be_replaced():
    class Own(mx.image.ImageIter):
        def read_image(self, fname):
            return fname.encode()

        def next_sample(self):
            label, content = super().next_sample()
            return label + 10, content

        def imdecode(self, s):
            return mx.nd.full((2, 2, 3), int(s))

        def check_valid_image(self, data):
            if data.max() == 1:
                raise RuntimeError("unwanted")

        def postprocess_data(self, datum):
            return -super().postprocess_data(datum)

    batches = list(Own(2, (3, 2, 2), imglist=[[n, str(n)] for n in range(4)], aug_list=[]))
    assert [batch.label[0].asnumpy().tolist() for batch in batches] == [[10, 12], [13, 10]]
    assert batches[1].data[0].asnumpy()[:, 0, 0, 0].tolist() == [-3, 0] and batches[1].pad == 1


def test_a_detection_iterator_takes_its_augmenters_by_position(records):
    steps = [mx.image.DetHorizontalFlipAug(1)]
    places = records, None, None, None, False, 0, 1
    batch = mx.image.ImageDetIter(6, (3, 40, 80), *places, steps).next()
    assert batch.label[0][0].asnumpy().tolist() == [[1, 0.5, 0.5, 0.75, 0.75, 7]]


def test_dumps_of_detection_augmenters_have_their_parts():
    steps = [mx.image.DetBorrowAug(mx.image.CastAug()), mx.image.DetRandomPadAug(pad_val=7)]
    name, (borrowed, padding) = mx.image.DetRandomSelectAug(steps).dumps()
    assert name == "detrandomselectaug" and '"pad_val": 7' in padding
    assert borrowed == ["detborrowaug", '["castaug", {"type": "float32"}]']


def test_a_random_crop_asks_for_its_area():
    with pytest.raises(ValueError, match="give the area"):
        mx.image.random_size_crop(mx.nd.zeros((4, 4, 3)), (2, 2))
