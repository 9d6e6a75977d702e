"""One model of each of GluonCV's families, which are the modules that `get_model` draws on."""

import inspect

import mxnet as mx
import numpy as np
import pytest
from gluoncv.model_zoo import get_model, model_store, model_zoo
from gluoncv.model_zoo.rcnn.faster_rcnn import predefined_models as faster_rcnn
from gluoncv.model_zoo.rcnn.mask_rcnn import predefined_models as mask_rcnn
from kit import IS_MXNET, assert_same, exported, leaves, make_up_weights, noise


def image(side, batch=2):
    return [(batch, 3, side, side)]


def clip(frames, side):
    return [(2, 3, frames, side, side)]


def segmenter(side=64):
    return image(side), {"crop_size": side}


RCNN_BUILDERS = [
    (faster_rcnn, "get_faster_rcnn"),
    (faster_rcnn, "get_doublehead_rcnn"),
    (mask_rcnn, "get_mask_rcnn"),
]
WITH_BASE, WITHOUT_BASE = {"pretrained_base": True}, {"pretrained_base": False}

# The shapes of the inputs, and options. Smaller inputs would leave a BatchNorm so few values that
# rounding decides the outputs in training.
MODELS = {
    "ssd_300_mobilenet0.25_voc": (image(300), {}),
    "yolo3_mobilenet0.25_voc": (image(96), {}),
    "center_net_resnet18_v1b_voc": (image(64), {}),
    "faster_rcnn_resnet50_v1b_voc": (image(96, 1), {}),
    # Not one with a feature pyramid, for which MXNet's ROIAlign leaves garbage on a CPU.
    "mask_rcnn_resnet18_v1b_coco": (image(96, 1), {}),
    "doublehead_rcnn_resnet50_v1b_voc": (image(96, 1), {}),
    "alexnet": (image(64), {}),
    "cifar_resnet20_v1": (image(32), {}),
    "cifar_resnext29_32x4d": (image(16), {}),
    "cifar_wideresnet16_10": (image(32), {}),
    "darknet53": (image(64), {}),
    "densenet121": (image(224, 1), {}),
    "dla34": (image(224, 1), {}),
    "googlenet": (image(224, 1), {}),
    "hrnet_w18_small_v1_c": (image(64), {}),
    "inceptionv3": (image(299, 1), {}),
    "mobilenetv2_0.25": (image(64), {}),
    "mobilenetv3_small": (image(64), {}),
    "nasnet_4_1056": (image(224, 1), {}),
    "residualattentionnet56": (image(224, 1), {}),
    "resnest14": (image(64, 4), {}),
    "resnet18_v1": (image(64), {}),
    "resnet18_v1b": (image(64), {}),
    "resnet18_v1b_0.89": (image(64), {}),
    "resnext50_32x4d": (image(64), {}),
    "senet_154": (image(96), {}),
    "shufflenet_v1": (image(224, 1), {}),
    "squeezenet1.1": (image(224, 1), {}),
    "vgg11": (image(32), {}),
    "xception": (image(299, 1), {}),
    "fcn_resnet50_voc": segmenter(),
    "psp_resnet50_ade": segmenter(),
    "deeplab_resnet50_ade": segmenter(),
    "deeplab_v3b_plus_wideresnet_citys": segmenter(32),
    "danet_resnet50_citys": segmenter(),
    "fastscnn_citys": segmenter(128),
    "icnet_resnet50_citys": segmenter(128),
    "simple_pose_resnet18_v1b": (image(64), {}),
    "mobile_pose_resnet18_v1b": (image(64), {}),
    "alpha_pose_resnet101_v1b_coco": (image(64), WITHOUT_BASE),
    "vgg16_ucf101": (image(32), WITH_BASE),
    "inceptionv1_ucf101": (image(224, 1), WITH_BASE),
    "inceptionv3_ucf101": (image(299, 1), WITH_BASE),
    "resnet18_v1b_kinetics400": (image(64), {}),
    "c3d_kinetics400": ([(1, 3, 16, 112, 112)], {}),
    "p3d_resnet50_kinetics400": (clip(16, 96), {}),
    "r2plus1d_resnet18_kinetics400": (clip(8, 32), {}),
    "i3d_resnet50_v1_kinetics400": (clip(8, 96), {}),
    "i3d_inceptionv1_kinetics400": (clip(8, 64), {}),
    "i3d_inceptionv3_kinetics400": (clip(8, 144), {}),
    "i3d_slow_resnet101_f16s4_kinetics700": (clip(4, 32), {}),
    "slowfast_4x16_resnet50_kinetics400": (clip(36, 32), {}),
    "siamrpn_alexnet_v2_otb15": (image(127, 1) + image(255, 1), {"is_train": True}),
    "monodepth2_resnet18_kitti_mono_640x192": (image(64), {}),
    "monodepth2_resnet18_posenet_kitti_mono_640x192": ([(2, 6, 64, 64)], WITHOUT_BASE),
}
# A change in the last bit of their inputs moves their outputs in training by 4e-4 to 6e-3.
SENSITIVE = {"alpha_pose_resnet101_v1b_coco", "icnet_resnet50_citys", "p3d_resnet50_kinetics400"}


def with_few_regions(builder):
    """The presets pass hundreds of regions through a large head, and take no option for that."""
    few = {"rpn_train_post_nms": 32, "rpn_test_post_nms": 12, "num_sample": 8}
    return lambda **options: builder(**{key: few.get(key, x) for key, x in options.items()})


def build(name, options):
    """Where a model insists on a pretrained backbone, that is initialized instead."""
    if "pretrained_base" in inspect.signature(model_zoo._models[name]).parameters:
        options = {"pretrained_base": False} | options
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model_store, "get_model_file", lambda *_, **__: None)
        patch.setattr(mx.gluon.Block, "load_parameters", lambda net, *_, **__: net.initialize())
        for module, function in RCNN_BUILDERS:
            patch.setattr(module, function, with_few_regions(getattr(module, function)))
        return get_model(name, **options)


def targets(name, data):
    """What a detector takes after the image when it trains."""
    boxes = mx.nd.array([[[8, 8, 60, 70], [30, 20, 90, 80]]] * len(data))
    if "rcnn" in name:
        return [boxes, mx.nd.array([[[1], [4]]])]
    if "yolo" in name:
        anchors = 3 * sum((data.shape[-1] // stride) ** 2 for stride in (8, 16, 32))
        is_object = noise(len(data), anchors, 1) > 2
        others = (abs(noise(len(data), anchors, size)).clip(0, 1) for size in (2, 2, 2, 20))
        return [boxes, is_object, *(target * is_object for target in others)]
    return []


def test_every_family_is_there():
    """But int8, which is left out; the custom R-CNNs are of the presets' classes."""
    names = [name for name in model_zoo._models if "int8" not in name and "custom" not in name]
    expected, found = ({model_zoo._models[n].__module__ for n in each} for each in (names, MODELS))
    assert found == expected


def case(name):
    is_marked = "nasnet" in name or len(MODELS[name][0][0]) == 5
    return pytest.param(name, marks=[pytest.mark.mxnet_without_onednn] if is_marked else [])


@pytest.mark.parametrize("name", [case(name) for name in MODELS])
def test_model(name, as_in_mxnet):
    shapes, options = MODELS[name]
    net, inputs = build(name, options), [noise(*shape) for shape in shapes]
    make_up_weights(net)
    if IS_MXNET and "monodepth" in name:  # hybridized, it trips over layers that are never run
        net(*inputs)
    net.hybridize()
    outputs = net(*inputs)
    as_in_mxnet("outputs", outputs)
    assert_same(exported(net, len(inputs))(*inputs), outputs)

    net.hybridize()  # a detector has another graph for training
    params = [param for param in net.collect_params().values() if param.grad_req != "null"]
    with mx.autograd.record():
        outputs = leaves(net(*inputs, *targets(name, inputs[0])))
        loss = sum((y * noise(*y.shape)).mean() for y in outputs if y.dtype == np.float32)
    loss.backward()
    params = [param for param in params if param._data]  # not those of layers that are never run
    norms = mx.nd.concat(*(param.grad().norm() for param in params), dim=0)
    if "rcnn" not in name:  # which draws its regions at random
        as_in_mxnet("outputs in training", outputs, 2e-2 if name in SENSITIVE else 1e-3)
        as_in_mxnet("norms of the gradients", norms, 2e-2)
    steepest = params[int(norms.argmax(0).asscalar())]
    expected = steepest.data() - steepest.grad() * steepest.lr_mult
    mx.gluon.Trainer(params, "sgd", {"learning_rate": 1}).step(1, ignore_stale_grad=True)
    assert 0 < norms.sum().asscalar() < np.inf
    assert_same(steepest.data(), expected)
