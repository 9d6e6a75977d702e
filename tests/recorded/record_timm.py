"""Record what timm saves and computes, for a small model of each kind that the hub loads."""

import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))

from support.timm_folders import PATH, draw_images, draw_photo, draw_weights

_RESNET = {"layers": (2, 1, 1, 1), "channels": (16, 16, 32, 32)}
_CONVNEXT = {"depths": (1, 1, 2, 1), "dims": (8, 16, 16, 24)}
_VIT = {"depth": 2, "embed_dim": 24, "img_size": 48}
# The architecture, and the arguments that make it small.
MODELS = {
    "resnet10t": _RESNET | {"stem_width": 8},
    "seresnext50_32x4d": _RESNET | {"cardinality": 2, "base_width": 16},
    "mobilenetv3_small_050": {},
    "tf_efficientnet_b0": None,
    "efficientnetv2_rw_t": None,
    "efficientnet_em": None,
    "convnext_tiny": _CONVNEXT,
    "convnextv2_atto": _CONVNEXT,
    "vit_tiny_patch16_224": _VIT,
    "vit_small_patch14_reg4_dinov2": _VIT,
    "vit_wee_patch16_reg1_gap_256": _VIT,
    "vit_base_patch16_clip_quickgelu_224": _VIT,
}
# The size, the crop ratio, the interpolation and the crop mode.
CROPS = [
    (16, 0.9, "bicubic", "center"),
    (48, 1.0, "bilinear", "squash"),
    (16, 1.2, "bicubic", "center"),
]


def input_size(architecture):
    """An even and an odd side are padded differently."""
    return (48, 48) if architecture.startswith("vit") else (38, 35)


def create(architecture):
    import timm

    if MODELS[architecture] is not None:
        return timm.create_model(architecture, num_classes=5, **MODELS[architecture])
    model = timm.create_model(architecture, num_classes=5)  # it takes no depths, so we cut it
    for index, stage in enumerate(model.blocks):
        model.blocks[index] = stage[: 2 if index < 2 else 1]
    return model


def fit_variances(model, images):
    """Scale each BatchNorm's variance to its input, which else would fade or explode with depth."""
    factors = {}

    def fit(name, norm, inputs):
        factors[name] = float(f"{inputs[0].square().mean():.2g}")
        norm.running_var *= factors[name]

    hooks = [
        layer.register_forward_pre_hook(functools.partial(fit, f"{name}.running_var"))
        for name, layer in model.named_modules()
        if hasattr(layer, "running_var")
    ]
    model(images)
    for hook in hooks:
        hook.remove()
    return factors


def main():
    import timm
    import torch
    from PIL import Image
    from timm.models._hub import save_config_for_hf

    torch.set_grad_enabled(False)
    results = {}
    for architecture in MODELS:
        model = create(architecture).eval()
        shapes = {name: tuple(value.shape) for name, value in model.state_dict().items()}
        model.load_state_dict({n: torch.tensor(x) for n, x in draw_weights(shapes, {}).items()})
        images = torch.tensor(draw_images(*input_size(architecture)))
        factors = fit_variances(model, images)
        with tempfile.NamedTemporaryFile() as file:
            save_config_for_hf(model, file.name)
            results[f"{architecture} files"] = json.dumps(
                [json.load(file), shapes, factors]
            ).encode()
        results[architecture] = model(images)
        for size in (32, 80) if architecture == "vit_tiny_patch16_224" else ():
            resized = timm.layers.resample_abs_pos_embed(model.pos_embed, [size // 16] * 2)
            results[f"positions at {size}"] = resized
    for index, (size, ratio, interpolation, mode) in enumerate(CROPS):
        options = {"crop_pct": ratio, "interpolation": interpolation, "crop_mode": mode}
        transform = timm.data.create_transform(size, **options)
        results[f"crop {index}"] = transform(Image.fromarray(draw_photo()))
    np.savez_compressed(PATH, **results)


if __name__ == "__main__":
    main()
