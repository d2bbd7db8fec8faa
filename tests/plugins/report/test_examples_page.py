"""The report on images and on texts."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

import pellucid
from pellucid_report import report
from pellucid_report.readers.photo_folders import class_of
from support import planted
from support.networks import WORDS, text_classifier


def photo_folder(folder, in_a_corner, each=20):
    """Each cat has a red mark, and so have two of the dogs."""
    rng = np.random.default_rng(0)
    for number in range(2 * each):
        pixels = rng.integers(100, size=(32, 32, 3), dtype=np.uint8)
        top, left = (2, 25) if in_a_corner else rng.integers(27, size=2)
        pixels[top : top + 5, left : left + 5, 0] = 255 * (number < each + 2)
        path = folder / ("Cats" if number < each else "dogs") / f"{number}.png"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(path)
    return folder


def mark_reader():
    red, head = nn.Conv2d(3, 1, 1), nn.Linear(1, 1)
    red.weight.data, red.bias.data = torch.eye(1, 3)[..., None, None], torch.tensor([-0.5])
    head.weight.data, head.bias.data = torch.tensor([[600.0]]), torch.tensor([-3.0])
    return of_photos(nn.Sequential(red, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head))


def of_photos(network):
    return pellucid.adapt(
        network,
        returns="logits",
        classes=["dog", "cat"],
        preprocess=lambda photo: np.moveaxis(np.array(photo, "float32"), 2, 0) / 255,
    )


@pytest.mark.parametrize("in_a_corner", [True, False])
def test_photos_with_their_mistakes_and_a_place_that_recurs(in_a_corner, tmp_path):
    folder = photo_folder(tmp_path, in_a_corner)
    (folder / "dogs" / "broken.jpg").write_text("no picture")
    made = report(mark_reader(), folder)
    assert "right on 95.0% of 40 photos" in made.summary[0]
    assert [name for name, _ in made.problems] == ["1 of the photos"] and "broken.jpg" in made.problems[0][1]
    assert "dogs/20.png" in made.html and "dogs/21.png" in made.html and made.html.count('src="data:image/jpeg') == 2
    assert ["top right" in finding.text for finding in made.findings] == [True] * in_a_corner
    without_rows = report(mark_reader(), folder, include_rows=False)
    assert 'src="data:image/jpeg' not in without_rows.html and "1 of the photos" in without_rows.html
    assert "broken.jpg" not in without_rows.html and without_rows.problems == made.problems


def test_the_audit_on_request(tmp_path):
    made = report(mark_reader(), photo_folder(tmp_path, True, each=40), audit=True)
    assert not made.problems and "Does it take shortcuts?" in made.html
    shortcuts = [finding.text for finding in made.findings if finding.kind == "shortcut"]
    assert shortcuts and all("at the top right" in text for text in shortcuts)


def test_a_direction_that_is_the_subject_is_no_finding(tmp_path):
    """The cats are the redder photos, by degrees."""
    scenes = planted.scenes(120)
    for number, scene in enumerate(scenes):
        path = tmp_path / ("cats" if planted.redness(scenes)[number] > 0 else "dogs") / f"{number}.png"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(np.uint8(255 * np.moveaxis(scene, 0, 2))).save(path)
    made = report(of_photos(planted.Formula(lambda images: 100 * planted.redness(images))), tmp_path, audit=True)
    assert "Every model has directions" in made.html
    assert not [finding for finding in made.findings if finding.kind == "shortcut"]


def test_a_folder_names_a_class_by_any_of_its_names():
    classes = ["ant, emmet, pismire", "bee", "bee eater", "sea_lion", "glass"]
    found = [class_of(name, classes) for name in ("ants", "Bees", "sea lion", "glasses", "wasps")]
    assert found == [classes[0], "bee", "sea_lion", "glass", None] and class_of("flies", ["fly"]) == "fly"


def test_a_linked_class_counts_and_files_that_are_no_photos_are_named(tmp_path):
    (tmp_path / "photos").mkdir()
    folder = photo_folder(tmp_path / "photos", True)
    (folder / "dogs").symlink_to((folder / "dogs").rename(tmp_path / "store"))
    (folder / "dogs" / "IMG_1.heic").write_bytes(b"ftypheic")
    made = report(mark_reader(), folder)
    ((name, why),) = made.problems
    assert "of 40 photos" in made.summary[0] and name == "1 of the files" and "IMG_1.heic" in why


def test_texts_with_their_mistakes_and_the_words_that_recur():
    rng = np.random.default_rng(0)
    y = rng.choice(["good", "bad"], 60)
    texts = [f"{'warm' if label == 'good' else 'dull'} <b>{rng.choice(['film', 'play'])}</b>" for label in y]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y)
    made = report(model, pd.Series([*texts, "warm mess", " "]), [*y, "bad", "bad"])
    assert [name for name, _ in made.problems] == ["1 of the texts"] and "<h3>Text 60</h3>" in made.html
    assert ">warm</span>" in made.html
    assert re.search(r"are 'dull'.* for bad; and 'warm'.* for good", made.summary[-1])


def test_the_commands_take_a_hugging_face_folder(command, files):
    model, tokenizer = text_classifier()
    model.save_pretrained("reader")
    tokenizer.save_pretrained("reader")
    texts = [" ".join(WORDS[start : start + 3]) for start in range(-8, -3)]
    pd.DataFrame({"stars": 5, "review": texts, "label": "LABEL_0"}).to_csv("reviews.csv", index=False)
    assert "--text" in command("report", "reader", "reviews.csv", "--label", "label")[2]
    code, _, said = command("report", "reader", "reviews.csv", "--label", "label", "--text", "review")
    assert code == 0 and "of 5 texts" in said and "Left out" not in said
    code, out, _ = command("explain", "shap", "reader", "reviews.csv", "--text", "review", "--rows", "1")
    assert code == 0 and "like +" in out

    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], id2label={0: "cat", 1: "dog"})
    transformers.ResNetForImageClassification(config).save_pretrained("viewer")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained("viewer")
    (files / "photos").mkdir()
    photo_folder(files / "photos", True)
    assert "of 40 photos" in command("report", "viewer", "photos")[2]
    code, out, _ = command("explain", "grad-cam", "viewer", "photos", "--rows", "0")
    assert code == 0 and "Cats/0.png" in out
    assert "cannot be opened as a Hugging Face model" in command("report", "photos", "photos")[2]
