from pydicom import uid

from segcert.cli import main
from segcert.tasks.body.listing import inspect
from tests.io.helpers import as_nifti, make_scan, save, slices_of


def test_every_stack_is_listed_with_its_reason(tmp_path, capsys):
    secret = {"PatientName": "Doe^Jo", "PatientBirthDate": "19500607"}
    scout = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    save(slices_of(make_scan(1, series_number=1), **scout, **secret), tmp_path / "p1" / "scout")
    save(slices_of(make_scan(series_number=2), SeriesDescription="[bold]Abd\x1b", **secret), tmp_path / "p1" / "soft")
    save(slices_of(make_scan(series_number=3), ConvolutionKernel="BONE", **secret), tmp_path / "p1" / "bone")
    assert main(["inspect", tmp_path]) == 0
    shown = capsys.readouterr().out
    assert 'use  series 2: "[bold]Abd", CT, 5 slice(s) of 40 x 32' in shown and "z = 100.0 to 112.0 mm" in shown
    assert "It is a localiser." in shown and "It has a sharp kernel." in shown
    assert "Doe" not in shown and "1950" not in shown.replace(str(tmp_path), "")
    assert main(["inspect", tmp_path, "--series", "3"]) == 0
    assert "use  series 3" in capsys.readouterr().out


def test_exit_status(tmp_path, capsys):
    assert main(["inspect", tmp_path]) == 2
    save(slices_of(make_scan(), Modality="MR", SOPClassUID=uid.MRImageStorage), tmp_path / "mri")
    assert main(["inspect", tmp_path]) == 2
    assert "modality MR" in capsys.readouterr().out
    as_nifti(make_scan()).to_filename(tmp_path / "ct.nii")
    assert main(["inspect", tmp_path]) == 1
    assert "2 case(s), 1 with a stack to use." in capsys.readouterr().out


def test_the_listing_in_python_and_what_was_not_read(tmp_path, capsys):
    save(slices_of(make_scan(series_number=2)), tmp_path / "p1")
    (tmp_path / "p2.7z").write_bytes(b"7z")
    found = inspect([tmp_path])
    assert [(stack.id, stack.chosen) for stack in found.cases[0].stacks] == [("2", True)]
    assert list(found.unread) == [str(tmp_path / "p2.7z")]
    assert main(["inspect", tmp_path]) == 0 and "p2.7z" in capsys.readouterr().out
    assert "1.2.3.4" not in inspect([tmp_path], series="1.2.3.4").cases[0].error
