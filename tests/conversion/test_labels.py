"""Labels in the forms that models are published with, held to the number of classes."""

import pytest

import nnconv
from tests.harness import f32, onnx_model

NAMES = b"cat\ndog, tame\n\xc3\xa9meu\n"


def labels_of(tmp_path, name, text, *shape):
    (tmp_path / name).write_bytes(text.encode())
    model = onnx_model("y = Sigmoid(x)", {"x": f32(*shape or (1, 3))})
    return nnconv.convert(model, labels=tmp_path / name)


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.txt", "\ufeffcat\r\ndog, tame\r\némeu\r\n\r\n"),
        ("a.txt", "\ncat\n\ndog, tame\némeu"),
        ("a.txt", "cat \n  \ndog, tame\t\némeu  "),
        ("a.txt", "0 cat\n1 dog, tame\n2 émeu"),
        ("a.txt", "0: cat\n1: dog, tame\n2: émeu"),
        ("a.txt", "{0: 'cat',\n 1: 'dog, tame',\n 2: 'émeu'}"),
        ("a.txt", "id\tname\n0\tcat\n1\tdog, tame\n2\témeu"),
        ("a.json", '["cat", "dog, tame", "émeu"]'),
        ("a.json", '{"2": "émeu", "0": "cat", "1": "dog, tame"}'),
        ("a.json", '{"1": "cat", "2": "dog, tame", "3": "émeu"}'),
        ("a.json", '{"émeu": 2, "cat": 0, "dog, tame": 1}'),
        ("a.json", '{"0": ["n1", "cat"], "1": ["n2", "dog, tame"], "2": ["n3", "émeu"]}'),
        ("a.json", '{"size": 8, "id2label": {"0": "cat", "1": "dog, tame", "2": "émeu"}}'),
        ("a.json", '[{"id":2,"name":"émeu"}, {"id":0,"name":"cat"}, {"id":1,"name":"dog, tame"}]'),
        ("a.csv", 'index,mid,display_name\n0,/m/1,cat\n1,/m/2,"dog, tame"\n2,/m/3,émeu'),
        ("a.CSV", "Our classes;\n;\nLabel;Class ID\némeu;2\n;\ncat;0\ndog, tame;1\n"),
        ("a.csv", 'name\ncat\n"dog, tame"\némeu'),
        ("a.csv", '0,cat\n1,"dog, tame"\n2,émeu'),
        ("a.csv", 'cat,"dog, tame",émeu'),
    ],
)
def test_the_usual_forms(tmp_path, name, text):
    assert labels_of(tmp_path, name, text).metadata["labels.txt"] == NAMES


@pytest.mark.parametrize("text", ["0 degrees\n90 degrees\n180 degrees\n", "[PAD]\n \n1\n"])
def test_lines_that_only_look_like_another_form(tmp_path, text):
    assert labels_of(tmp_path, "a.txt", text).metadata["labels.txt"] == text.encode()


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.txt", "", "it has no label"),
        ("a.csv", "index,name\n", "it has no label"),
        ("a.csv", 'name\n"cat\ndog"', "a label is one line"),
        ("a.json", '["cat", ', "not valid JSON"),
        ("a.json", '{"cat": "pet"}', "from numbers to names"),
        ("a.json", '{"99999999": "cat"}', "past the limit"),
        ("a.csv", "a,b,c\nd,e,f\ng,h,i", "which column"),
        ("a.csv", "0,cat\n0,dog", "class 0 is both"),
    ],
)
def test_what_cannot_be_right_is_named(tmp_path, name, text, cause):
    with pytest.raises(nnconv.InputError, match=cause):
        labels_of(tmp_path, name, text)


def test_a_detector_keeps_the_gaps_in_its_numbers(tmp_path):
    program = labels_of(tmp_path, "a.txt", "0  person\n2  car", 1, 7, 100)
    assert (program.metadata["labels.txt"], program.notices) == (b"person\n\ncar\n", ())


@pytest.mark.parametrize(
    "text, shape, doubt",
    [
        ("cat\ndog", (1, 3), "2 labels for 3 classes; is a background class missing?"),
        ("animals\ncat\ndog\nemu", (1, 3), "4 labels for 3 classes; does the list have a header?"),
        ("cat\ndog", (1, 20, 100), "no output has a size to match 2 labels"),
    ],
)
def test_a_wrong_count_is_told(tmp_path, caplog, text, shape, doubt):
    (notice,) = labels_of(tmp_path, "a.txt", text, *shape).notices
    assert doubt in notice.text and doubt in caplog.text
