import numpy as np
import pytest

from segcert.errors import InputError
from segcert.evaluation.predictions_table import read_predictions


@pytest.fixture
def read(tmp_path):
    def run(*texts):
        for place, text in enumerate(texts):
            (tmp_path / f"{place}.csv").write_text(text, encoding="utf-8")
        return read_predictions(*(tmp_path / f"{place}.csv" for place in range(len(texts))))

    return run


@pytest.mark.parametrize(
    "texts",
    [
        ["cat,dog,label\n0.8,0.2,dog\n0.4,0.6,cat"],
        ["\ufeffMy results\n\nID;Age;Prob Cat;Prob Dog;True label\n1;7;0,8;0,2;DOG\n;;;;\n2;9;0,4;0,6; cat \n"],
        [",P(cat),P(dog),predicted,label\n0,80%,20%,cat,dog\n1,40%,60%,dog,cat"],
        ["cat,dog,label\n80,20,1\n40,60,0"],
        ["p0,p1,y\n0.8,0.2,1.0\n0.4,0.6,0.0"],
        ["score,label\n0.2,1\n0.6,0"],
        ["p_dog,label\n0.2,dog\n0.6,cat"],
        ["id,cat,dog\na,0.8,0.2\nb,0.4,0.6", "label,ID\ncat,b\ndog,a"],
    ],
)
def test_one_table_however_it_is_written(read, texts):
    table = read(*texts)
    assert table.probabilities == pytest.approx(np.array([[0.8, 0.2], [0.4, 0.6]]))
    assert (table.reference.tolist(), table.problems) == ([1, 0], [])


def test_raters_and_groups(read):
    table = read("none,mild,rater1,rater 2,Rater_Ann,group\n1,0,none,mild,mild,x\n1,0,,none,NA,x\n1,0,mild,,,\n")
    assert table.reference.tolist() == [1, 0, 1]
    assert table.confidence == pytest.approx([2 / 3, 1, 1])
    assert table.groups[0] == table.groups[1] != table.groups[2]


def test_rows_that_cannot_be_scored_are_named(read):
    table = read("id,a,b\n1,1,0\n2,1,0\n3,1,0", "id,label\n1,a\n2,\n4,b")
    assert len(table.reference) == 1
    assert [problem.partition(".csv, ")[2] for problem in table.problems] == [
        "line 4: the other table has no row with its id.",
        "line 4: the other table has no row with its id.",
        "line 3: it has no label.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n0.5,0.5", "no column of reference labels"),
        ("a,b,age,label\n0.5,0.5,7,a", "add up to 8"),
        ("a,b,label\n-2,3,a", "logits"),
        ("a,b,label\n1,,a", "line 2: a probability is missing"),
        ("a,b,label\n1,0,a\n1,0,c", "line 3: the label 'c'"),
        ("a,b,label\n1,0,1\n1,0,2", "the label '1'"),
        ("a,A,label\n1,0,a", "two columns are for one class"),
        ("score,label\n0.5,cat\n0.5,dog", "needs two classes"),
        ("a,b,label,confidence\n1,0,a,90", "from 0 to 1"),
        ("a,b,label\n", "no row"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
