from segcert.cli import main
from tests.study.helpers import result, stamps


def test_the_demo_finds_l3_says_where_the_picture_is_and_can_be_repeated(tmp_path, capsys):
    assert main(["demo", "-o", tmp_path]) == 0
    assert str(tmp_path / "phantom" / "overlay.png") in capsys.readouterr().out
    record, before = result(tmp_path / "phantom"), stamps(tmp_path)
    assert (record["status"], record["level"]["method"]) == ("ok", "finder")
    assert abs(record["level"]["z_mm"]) <= 10
    assert main(["demo", "-o", tmp_path]) == 0
    assert stamps(tmp_path) == before
