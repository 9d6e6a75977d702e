"""The command line. Each option's `dest` is an argument of its subcommand's function."""

import argparse
import math
import re
from collections.abc import Callable
from typing import Any

from .. import __version__

_MODEL = "a folder, a hub name, or a checkpoint's prefix, symbol file or params file"


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be at least {least}, not {text}")
        return int(text)

    return whole_number


def _rate(text: str) -> float:
    if not 0 < _numbers(text)[0] < math.inf or "," in text:
        raise argparse.ArgumentTypeError(f"it must be a positive number, not {text!r}")
    return float(text)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not made of numbers") from None


def _height_and_width(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,4})(?:[,x]([1-9][0-9]{0,4}))?", text)):
        raise argparse.ArgumentTypeError(f"a size looks like 224 or 112x96, not {text!r}")
    return int(found[1]), int(found[2] or found[1])


def _add_context(command: argparse.ArgumentParser) -> None:
    command.add_argument("--ctx", choices=["cpu", "gpu"], help="default: the GPU, if there is one")


def _add_train(commands: Any) -> None:
    command = commands.add_parser("train", help="fine-tune a pretrained model on photos")
    add, count, usual = command.add_argument, _at_least(1), "default: %(default)s"
    add("folder", metavar="FOLDER", help="it has a subfolder of photos for each class")
    add("--model", default="timm/resnet18.a1_in1k", help=f"a hub name or a folder; {usual}")
    add("--size", type=count, metavar="N", help="the side of the input; default: the model's own")
    add("--epochs", type=count, default=10, metavar="N", help=usual)
    add("--out", metavar="DIR", help="default: FOLDER's name with -model, in the current folder")
    add("--batch-size", type=_at_least(2), default=32, metavar="N", help=usual)
    add("--lr", type=_rate, help="the learning rate at its peak; the default suits the model")
    add("--no-mirror", dest="mirror", action="store_false", help="if left and right matter")
    add("--seed", type=_at_least(0), default=0, metavar="N", help="of the split and all draws")
    _add_context(command)


def _add_predict(commands: Any) -> None:
    command = commands.add_parser("predict", help="print each picture's class and its probability")
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("images", metavar="IMAGE", nargs="+")
    add("--labels", metavar="FILE", help="the classes' names, one to a line")
    add("--size", type=_height_and_width, metavar="N|HxW", help="a checkpoint needs it")
    _add_context(command)
    add = command.add_argument_group("a checkpoint gets (pixel - mean) / std").add_argument
    add("--mean", type=_numbers, metavar="R,G,B", help="pixels go up to 255; default: 0")
    add("--std", type=_numbers, metavar="R,G,B", help="default: 1")
    add("--bgr", action="store_true", help="the channels, and those numbers, are in reverse order")


def _add_model_tools(commands: Any) -> None:
    inspect = commands.add_parser("inspect", help="show a model's layers, sizes and kernels")
    export = commands.add_parser("export", help="write a model as ONNX, and check the file")
    shape = "an input's shape, as in data=1,3,224,224; with one input the name may be left out"
    for add in (inspect.add_argument, export.add_argument):
        add("model", metavar="MODEL", help=_MODEL)
        add("--shape", action="append", default=[], metavar="NAME=SIZES", help=shape)
    add = inspect.add_argument
    add("--ctx", choices=["cpu", "gpu"], default="cpu", help="whose kernels to show")
    add("--all", dest="everything", action="store_true", help="list each layer of a long model")
    add = export.add_argument
    add("-o", "--output", metavar="FILE", help="default: PREFIX.onnx, or model.onnx in the folder")
    add("--dynamic", action="store_true", help="leave the batch size open")


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(prog="minimx")
    result.add_argument("--version", action="version", version=f"minimx {__version__}")
    commands = result.add_subparsers(dest="command", required=True)
    _add_train(commands)
    _add_predict(commands)
    _add_model_tools(commands)
    run = commands.add_parser("run", help="run a script that says `import mxnet`")
    run.add_argument("-m", action="store_true", help="the script is a module, as for `python -m`")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    commands.add_parser("info", help="show the devices, and which libraries load")
    return result
