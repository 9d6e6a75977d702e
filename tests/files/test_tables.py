"""CSV, `.lst` and `.idx` files, as people save them."""

import numpy as np
import pytest

import minimx as mx
from minimx.files.indexes import read_index
from minimx.io.sources import read_list


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def read_csv(data, width, labels=None, **options):
    rows = mx.io.CSVIter(
        data_csv=data, label_csv=labels, data_shape=(width,), batch_size=1, **options
    )
    return [
        batch.data[0].asnumpy()[0].tolist() + ([batch.label[0].asscalar()] if labels else [])
        for batch in rows
    ]


@pytest.mark.parametrize(
    "content",
    [
        "1.5,2\r\n\r\n-3,4e3\r\n\x1a",
        "1,5;2\n-3;4000\n",
        "1,5\t2\n-3\t4000\n",
        '"1,5","2"\n"-3","4000"\n',
        '"1.5", "2"\n-3, 4000,\n,\n,\n',
        " 1.5e0   2\n-3 4000 \n",
        "Readings; May 2024\n,\n\nNa,K\n1.5,2\n-3,4000\n",
        "2024 results\n# x1,x2\n1.5,2\n-3,4000",
        "sep=;\nGröße;°C\n1,5;2\n-3;4000\n".encode("cp1252"),
        "x\ty\r\n1.5\t2\r\n-3\t4000\r\n".encode("utf-16"),
    ],
)
def test_every_spelling_gives_the_same_rows(content, saved):
    assert read_csv(saved(content), 2) == [[1.5, 2], [-3, 4000]]


@pytest.mark.parametrize(
    ("content", "width", "cause"),
    [
        ("1,2\n,\n3,4\n", 2, "line 2: its values are missing"),
        ("a,b\n,\n3,4\n", 2, "line 2: its values are missing"),
        ("1\t2\n\t\n3\t4\n", 2, "line 2: its values are missing"),
        ('1\n""\n', 1, "line 2: its values are missing"),
        ("1,2\n3,\n", 2, "line 2: value 2 is missing"),
        ("1,2\n,4\n5,6\n", 2, "line 2: a value is missing"),
        ("1,2\n3\n", 2, "line 2: .* has 1 values"),
        ("NA,NA\n1,2\n", 2, "line 1: .*'NA'"),
        ("#DIV/0!\n1\n", 1, "line 1: .*DIV"),
        ("year,2024\n1,2\n", 2, "line 1: .*'year'"),
        ("1,2\n\nred,green\n3,4\n", 2, "line 3: .*'red'"),
        ("cat\ndog\n", 1, "line 1: 'cat' is words"),
        ("1,5\n2,5\n", 1, "line 1: .* decimal marks"),
        ("1\t2\n1,234\t5\n", 2, "line 2: .* decimals or thousands"),
        ("1,5;1.234\n", 2, "line 1: .* one decimal mark"),
        ("1_000\n", 1, "line 1: .*'1_000'"),
        ("1\n1e39\n", 1, "line 2: 1e39 has no value in float32"),
        (bytes(range(256)), 1, "table is not text"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line_and_cause(content, width, cause, saved):
    with pytest.raises(mx.MXNetError, match=cause):
        read_csv(saved(content), width)


def test_a_first_row_of_nan_is_data(saved):
    np.testing.assert_equal(read_csv(saved("nan,-inf\n1,2\n"), 2), [[np.nan, -np.inf], [1, 2]])


def test_a_column_of_labels_has_the_decimal_commas_of_its_data(saved):
    assert read_csv(saved("1;2\n3;4\n"), 2, saved("0,5\n2\n", "y")) == [[1, 2, 0.5], [3, 4, 2]]


def test_blank_lines_that_could_shift_the_labels_are_refused(saved):
    data = saved("1\n\n3\n4\n")
    assert read_csv(data, 1, saved("1\n3\n4\n", "y")) == [[1, 1], [3, 3], [4, 4]]
    with pytest.raises(mx.MXNetError, match="table, line 3: the blank line above"):
        read_csv(data, 1, saved("1\n2\n\n4\n", "y"))


def test_a_folder_has_a_header_in_each_file_and_hidden_files(saved, tmp_path):
    for name, content in {"a": "x\n1\n", "b": "x\n2\n", ".a.swp": "9\n", "_SUCCESS": ""}.items():
        saved(content, name)
    assert read_csv(tmp_path, 1) == [[1], [2]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "name", ["café.jpg", "½.jpg", "€5.jpg", '"Rex" 1.jpg', '"a.jpg', '5" x.jpg', "a,b;c.jpg", " a"]
)
def test_a_listed_name_is_kept_as_written(name, encoding, saved):
    ((number, label, got),) = read_list(saved(f"4\t1\t{name}\r\n".encode(encoding)))
    assert (number, label.tolist(), got) == (4, [1], name)


@pytest.mark.parametrize(
    "content",
    [
        'id\tlabel\tpath\n\t\t\n4\t1.5\t"a, ""b"".jpg"',
        '4,1.5,"a, ""b"".jpg"',
        '4;1,5;"a, ""b"".jpg"',
    ],
)
def test_a_list_from_a_spreadsheet(content, saved):
    ((number, label, name),) = read_list(saved(content))
    assert (number, label.tolist(), name) == (4, [1.5], 'a, "b".jpg')


def test_an_index_may_have_a_header_and_words_for_keys(saved):
    assert read_index(saved('key;position\n"0";0\n1.0;12\n'), int) == [(0, 0), (1, 12)]
    assert read_index(saved('cat\t0\n"Rex" 1\t12\n'), str) == [("cat", 0), ('"Rex" 1', 12)]
