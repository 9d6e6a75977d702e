"""`minimx train`, and `minimx predict` on what it leaves."""

import json
import os
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree

import cv2
import filelock
import numpy as np
import onnx
import pytest

from minimx.__main__ import main
from minimx.cli import photos, runs, train

from support.timm_folders import write_model

CLASSES = {"=$a_b$ <1>": 0, "größe 猫": 1, "tab\there": 2}
OPTIONS = "--model", "tiny", "--size", "32", "--epochs", "12", "--batch-size", "4", "--lr", "0.01"


def make_photos(root):
    rng = np.random.default_rng(0)
    for name, channel in CLASSES.items():
        (root / "photos" / name).mkdir(parents=True)
        for number in range(6):
            pixels = rng.integers(0, 60, (20 + number, 24, 3), np.uint8)
            pixels[..., channel] += 180
            (root / "photos" / name / f"{number}.png").write_bytes(cv2.imencode(".png", pixels)[1])
    write_model(root / "tiny", "resnet10t")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("train")
    make_photos(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setattr(sys, "argv", ["minimx", "train", "photos", "--ctx", "cpu", *OPTIONS])
        main()
    return root


@pytest.fixture
def command(trained, tmp_path, monkeypatch, capsys):
    """Runs in a copy of the trained folder."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["minimx", *map(str, arguments), "--ctx", "cpu"])
        main()
        return capsys.readouterr().out

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_labelled_rightly(text):
    rows = [line.split("\t") for line in text.splitlines()]
    assert len(rows) == 18 and all(1 / 3 < float(probability) <= 1 for *_, probability in rows)
    assert sum(path.split("/")[1] == name for path, name, _ in rows) >= 15


def test_it_learns_and_names_stay_text_in_every_output(command, tmp_path):
    pictures = [path.relative_to(tmp_path) for path in tmp_path.glob("photos/*/*")]
    assert_labelled_rightly(command("predict", "photos-model", *pictures))
    out = tmp_path / "photos-model"
    assert json.loads((out / "config.json").read_text())["label_names"] == list(CLASSES)
    carried = {it.key: json.loads(it.value) for it in onnx.load(out / "model.onnx").metadata_props}
    assert carried["class_names"] == list(CLASSES) and carried["preprocessing"]["size"] == 32
    texts = set(ElementTree.parse(out / "confusion.svg").getroot().itertext())
    assert texts >= {"=$a_b$ <1>", "größe 猫", "tab\\there"}
    assert "validation" in (out / "curves.svg").read_text()
    assert not list(out.glob("step-*"))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_transparent_parts_are_white_in_training_and_in_predicting(dtype, command):
    black = np.zeros((30, 30, 4), dtype)
    black[:10, :, 3], black[10:20, :, 3] = np.iinfo(dtype).max, np.iinfo(dtype).max // 5
    seen = np.repeat(np.uint8([0, 204, 255]), 900).reshape(30, 30, 3)
    os.mkdir("photos/ink")
    unset = np.pad(seen, [(0, 0), (0, 0), (0, 1)])
    for name, pixels in ("drawn", black), ("seen", seen), ("unset", unset):
        cv2.imwrite(f"photos/ink/{name}.png", pixels)
    pictures = photos.open_folder("photos")
    pictures.fingerprint()
    found = [x.asnumpy() for x, label in pictures if pictures.synsets[label] == "ink"]
    np.testing.assert_array_equal(found, [seen] * 3)
    lines = command("predict", "photos-model", "photos/ink/drawn.png", "photos/ink/seen.png")
    assert len({line.partition("\t")[2] for line in lines.splitlines()}) == 1


def test_predict_needs_no_standard_error(trained):
    arguments = "predict", "photos-model", "missing.png", "photos/größe 猫/0.png", "--ctx", "cpu"
    shell = ["sh", "-c", '"$@" 2>&-', "sh", sys.executable, "-m", "minimx", *arguments]
    result = subprocess.run(shell, cwd=trained, stdout=subprocess.PIPE, encoding="utf-8")
    assert result.returncode == 1 and result.stdout.split("\t")[:-1] == [arguments[3], "größe 猫"]


def test_inspect_takes_the_folder_and_sums_it_up(command):
    short, whole = command("inspect", "photos-model"), command("inspect", "photos-model", "--all")
    assert "Inputs: data (1, 3, 32, 32)" in short and "add --all" in short
    assert "x16x16" in short and len(short.splitlines()) < 20 and "Total params" in whole


def test_interrupted_and_resumed_it_ends_with_the_same_weights(
    command, tmp_path, monkeypatch, capsys
):
    step, calls = train.FineTuning._step, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) in (4, 6):  # within an epoch, and at its last step
            os.kill(os.getpid(), signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(train.FineTuning, "_step", interrupted)
    for done in (4, 6):
        with pytest.raises(SystemExit) as exit:
            command("train", "photos", "--out", "again", *OPTIONS)
        line = f"minimx: saved after step {done} in again; the same command resumes\n"
        assert (exit.value.code, capsys.readouterr().err) == (130, line)
    with pytest.raises(SystemExit, match="the run in again is not finished"):
        command("predict", "again", "any.png")
    assert "Resuming after step 6" in command("train", "photos", "--out", "again", *OPTIONS)
    for name in ("model.safetensors", "run.json"):
        first, second = (tmp_path / folder / name for folder in ("photos-model", "again"))
        assert first.read_bytes() == second.read_bytes()


def test_a_finished_run_is_left_alone(command, tmp_path):
    before = contents(tmp_path)
    assert "already holds this run" in command("train", "photos", *OPTIONS)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        ("", ["nowhere"], "there is no folder nowhere"),
        ("mkdir one; cp -r photos/g* one", ["one"], "two or more classes; one has 1"),
        ("", ["photos/größe 猫"], "has pictures outside any class folder"),
        (
            "mkdir set; cp -r photos set/train; cp -r photos set/val",
            ["set"],
            "not classes: give set/train",
        ),
        ("mkdir photos/none", ["photos", "--out", "new"], "photos/none has no pictures"),
        (
            "cd photos/g*; echo > 'a\nb.jpg'",
            ["photos", "--out", "new"],
            "a\\nb.jpg is not an image",
        ),
        ("", ["photos", "--out", "new", "--model", "resnet"], "neither a folder nor a hub name"),
        ("", ["photos", "--epochs", "9"], "holds another run, with 12 for epochs"),
        ("rm photos/g*/0.png", ["photos"], "holds another run, with other photos"),
        ("", ["photos", "--out", "tiny"], "tiny holds other files"),
        ("", ["photos", "--out", "tiny/config.json"], "is a file"),
        ("", ["photos", "--out", "photos/model"], "would be taken for a class"),
        ("echo [] > photos-model/run.json", ["photos"], "is not a run's record"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(change, arguments, cause, command, tmp_path):
    subprocess.run(change, shell=True, check=True)
    before = contents(tmp_path)
    with pytest.raises(SystemExit) as exit:
        command("train", *OPTIONS, *arguments)
    assert cause in exit.value.code and "\n" not in exit.value.code
    assert contents(tmp_path) == before and not (tmp_path / "new").exists()


def test_a_run_that_failed_at_the_start_makes_way_for_other_settings(command, tmp_path):
    with pytest.raises(SystemExit, match="try a lower --lr"):
        command("train", "photos", "--out", "new", *OPTIONS, "--lr", "1e30")
    (tmp_path / "new" / ".step-9.params.0123456789abcdef.partial").touch()
    folder = runs.RunFolder("new", {"lr": 0.01})
    with folder.claimed():
        folder.finish()
    assert json.loads((tmp_path / "new" / "run.json").read_text())["settings"] == {"lr": 0.01}
    assert not list(tmp_path.glob("new/.*.partial"))


def test_export_leaves_the_file_of_a_run_alone(command, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["minimx", "export", "photos-model"])
    with pytest.raises(SystemExit, match=r"model\.onnx exists"):
        main()


def test_two_processes_do_not_share_a_folder(command):
    with filelock.FileLock("new/.lock"), pytest.raises(SystemExit, match="another process"):
        command("train", "photos", "--out", "new", *OPTIONS)


def test_the_split_is_seeded_and_has_each_class_on_both_sides():
    labels = [0] * 2 + [1] * 1000 + [2] + [3] * 10
    training, validation = photos.split(labels, 0)
    assert sorted(training + validation) == list(range(len(labels)))
    assert np.bincount(np.take(labels, validation)).tolist() == [1, 100, 0, 2]
    assert photos.split(labels, 0)[1] == validation != photos.split(labels, 1)[1]


@pytest.mark.gpu
def test_it_trains_on_the_gpu_by_default(tmp_path):
    def run(*arguments):  # in a process of its own, since mixed precision stays on
        command = [sys.executable, "-m", "minimx", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    make_photos(tmp_path)
    text = run("train", "photos", *OPTIONS, "--epochs", "20")
    assert "Training on gpu(0)" in text and "ONNX Runtime agrees" in text
    pictures = [path.relative_to(tmp_path) for path in tmp_path.glob("photos/*/*")]
    assert_labelled_rightly(run("predict", "photos-model", *pictures))
