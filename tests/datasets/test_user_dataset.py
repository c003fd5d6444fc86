"""Tables of clips in the formats that users save, and their validation errors."""

import shutil
import zipfile

import numpy as np
import pytest
from formats import make_person, perturb_rows, write_harflow_csv, write_rows
from numpy.testing import assert_array_equal

import harflow
from harflow import HarflowError
from harflow.datasets import user_dataset
from harflow.datasets.listing import read_listing

LABELS = ["NA", "<b>", "$x$", "=1+1", "a/b", "走る", "مشي", "one, two; three"]


@pytest.mark.parametrize("seed", range(40))
def test_table_dialects_give_equal_entries(tmp_path, seed):
    rows = [[f"clips\\{i}.mp4", label, "01", 0.5, 2.25] for i, label in enumerate(LABELS)]
    (tmp_path / "clips.csv").write_bytes(
        perturb_rows([["path", "label", "subject", "start", "end"], *rows], seed)
    )
    listing = read_listing(tmp_path)
    assert not listing.problems
    assert [(e.files, e.label, e.subject, e.span.start, e.span.end) for e in listing.entries] == [
        ({"video": tmp_path / f"clips/{i}.mp4"}, label, "01", 0.5, 2.25)
        for i, label in enumerate(LABELS)
    ]


def test_unread_clips_prevent_iteration_and_training(tmp_path, recordings):
    shutil.copytree(recordings, tmp_path / "data")
    (tmp_path / "data/synthetic_s1_bow_1.csv").unlink()
    dataset = harflow.load_dataset(tmp_path / "data")
    for use in (list, harflow.make_model("kernel").fit):
        with pytest.raises(HarflowError, match=r"s1_bow_1\.csv: no such file"):
            use(dataset)


@pytest.fixture
def load_table(tmp_path):
    """Write `a.csv` (10 s at 10 fps) and `b.csv` (no times); return a loader of table text."""
    write_harflow_csv(tmp_path / "a", {"": make_person(100)}, fps=10)
    write_harflow_csv(tmp_path / "b", {"ana": make_person(100), "ben": make_person(100, x=400)})

    def load_text(text, encoding="utf-8"):
        (tmp_path / "clips.csv").write_bytes(text.encode(encoding))
        return harflow.load_dataset(tmp_path)

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        "path,label,subject,start,stop\na.csv,grüßen,7,1.5,3",
        "File name;Behaviour;Participant ID;Start (s);Stop (s)\na.csv;grüßen;7;1,5;3",
        "video,action,actor,onset,offset\na.csv,grüßen,7,00:00:01.500,0:03",
        "path,class_id,class_name,subject,begin_ms,duration_ms\na.csv,0,grüßen,7,1500,1500",
        "path,label,subject,offset,duration\na.csv,grüßen,7,1.5 s,1500 ms",
        "path,label,subject,startFrame,endFrame\na.csv,grüßen,7,15,29",
        "path,label,subject,start,end\n,,,(ms),(ms)\na.csv,grüßen,7,1500,3000\nTotal,,,1500,3000",
        'sep=,\npath,label,subject,start,end,First name\na.csv,grüßen,7,1.5,3,"An\nna, B"',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_column_synonyms_units_and_encodings(load_table, text, encoding):
    (clip,) = load_table(text, encoding)
    assert (clip.label, clip.subject, clip.start, clip.end) == ("grüßen", "7", 1.5, 3)
    assert_array_equal(clip.tracks.times, np.arange(15, 30) / 10)


def test_utf8_is_never_decoded_as_cp1252(load_table):
    assert load_table("path;label\na.csv;€5\n").labels == ["€5"]


def test_note_lists_used_and_unused_columns(load_table):
    note = load_table("path,Behavior,take\na.csv,wave,1").notes[0]
    assert note.endswith("columns used: path, 'Behavior' as label; not used: 'take'")


def write_workbook(path, cells):
    """Write a minimal .xlsx file. `cells` maps references such as A1 to values."""
    rows = {}
    for name, value in cells.items():
        text = f'<c r="{name}" t="inlineStr"><is><t>{value}</t></is></c>'
        cell = text if isinstance(value, str) else f'<c r="{name}"><v>{value}</v></c>'
        rows.setdefault(name.lstrip("ABCDEFX"), []).append(cell)
    data = "".join(f'<row r="{number}">{"".join(row)}</row>' for number, row in rows.items())
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="1" Type="{}/{}" Target="{}"/></Relationships>'
    sheets = '<sheets><sheet name="one" sheetId="1" r:id="1"/></sheets>'
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("_rels/.rels", link.format(kind, "officeDocument", "xl/workbook.xml"))
        file.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kind}">{sheets}</workbook>')
        file.writestr("xl/_rels/workbook.xml.rels", link.format(kind, "worksheet", "worksheets/a"))
        file.writestr("xl/worksheets/a", f"<worksheet><sheetData>{data}</sheetData></worksheet>")
    return path


def test_table_is_read_from_a_workbook(load_table, tmp_path):
    cells = {"A1": "My study", "B3": "Path", "C3": "Label", "D3": "Subject", "E3": "End"}
    cells |= {"B4": "a.csv", "C4": "wave", "D4": 1.0, "E4": 2.5}
    (clip,) = harflow.load_dataset(write_workbook(tmp_path / "clips.xlsx", cells).parent)
    assert (clip.subject, clip.end, clip.origin[-5:]) == ("1", 2.5, "row 4")
    with pytest.raises(HarflowError, match="spans over"):
        harflow.load_dataset(write_workbook(tmp_path / "far.xlsx", cells | {"XFD1048576": 1}))


SPANS = "path,label,subject,start,end\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label,Anfang\na.csv,x,0\n./a.csv,y,1\na.csv,z,2", r"row 3: .* in row 2.*row 4"),
        ("path,label,start,Ende\na.csv,x,0,1", "no `end` column, and 'Ende' holds numbers"),
        (SPANS + "a.csv,x,01,0,1\na.csv,x,1,1,2\na.csv,x,1.0,2,3", "'1' is '01' in row 2.*row 4"),
        (SPANS + "a.csv,x,P01,0,1\na.csv,x,P1,1,2", "'P1' is 'P01'"),
        (SPANS + "a.csv,x,1,0,1000\na.csv,x,1,1000,2000\na.csv,x,1,9,11", "past.*rows 3 to 4"),
        (SPANS + "a.csv,x,1,1,1.05", "fewer than 2 frames"),
        (SPANS + "a.csv,x,1,2,1", "start < end"),
        (SPANS + "a.csv,x,1,0,soon", "'soon' is not a time"),
        (SPANS + 'a.csv,x,1,0.5,"1,200"', "one decimal mark"),
        (SPANS + "b.csv,x,1,0,1\nb.csv,x,1,1,2", "row 2: .*b.csv has no times.*fps.*row 3"),
        ("path,label,end,fps\nb.csv,x,1,10\nb.csv,x,2,25", "25 fps, and 10 in row 2"),
        ("path,label,individual\nb.csv,x,cleo", "no individual 'cleo'.*ana, ben"),
        ("path,label\nc.csv,x\nd.csv,x", r"c\.csv: no such file.*likewise row 3"),
        ("path,label,end,End\na.csv,x,1,2", "stands twice|duplicate column"),
        ('path,label,note\na.csv,x,"slow\nb.csv,y,\n', "row 2: a quote"),
        ('path,label,note\na.csv,x,"slow\nb.csv,y,\nc.csv,y,5"\n', "row 2: a quote"),
    ],
)
def test_one_cause_gives_one_message(load_table, text, cause):
    with pytest.raises(HarflowError, match=cause) as error:
        list(load_table(text))
    assert "clips.csv" in str(error.value)
    assert "\n" not in str(error.value)


def test_a_span_past_the_end_of_a_video(load_table, tmp_path, recordings):
    shutil.copy(recordings / "synthetic_s1_bow_1.mp4", tmp_path / "a.mp4")
    (problem,) = load_table(SPANS + "a.mp4,x,1,0,0.5\na.mp4,x,1,0,500\na.mp4,x,1,500,900").problems
    assert "row 3: the span from 0 s to 500 s lies past the recording's end" in problem


def test_clips_of_one_file_are_views_of_one_parse(load_table, tmp_path, monkeypatch):
    parsed = []
    read = user_dataset.read_keypoints
    monkeypatch.setattr(user_dataset, "read_keypoints", lambda *a: parsed.append(a) or read(*a))
    (tmp_path / "link.csv").symlink_to("a.csv")
    clips = list(load_table(SPANS + "a.csv,x,1,0,1\n./a.csv,x,1,1,2\nlink.csv,x,1,2,10.3"))
    assert len(parsed) == len({id(clip.recording) for clip in clips}) == 1
    assert [clip.id for clip in clips] == ["a.csv#t=0,1", "./a.csv#t=1,2", "link.csv#t=2,10.3"]
    assert np.shares_memory(clips[1].tracks.positions, clips[0].recording.tracks.positions)


def test_rows_select_individuals_and_share_one_frame_rate(load_table):
    rows = "b.csv,x,ana,20,1\nb.csv,y,ben,,1\nb.csv,y,,,2"
    ana, ben, both = load_table("path,label,individual,fps,end\n" + rows)
    assert [c.tracks.individuals for c in (ana, ben, both)] == [("ana",), ("ben",), ("ana", "ben")]
    assert (ben.id, len(ben.tracks)) == ("b.csv#t=0,1&individual=ben", 20)


def test_files_of_a_table_are_listed_without_opening_them(tmp_path):
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/1.png").touch()
    rows = [("path", "subject", "annotations", "keypoints"), ("frames", 1, "a.eaf", "a.h5")]
    write_rows(tmp_path / "clips.csv", rows)
    names = {
        path.relative_to(tmp_path).as_posix() for path in user_dataset.list_dataset_files(tmp_path)
    }
    assert names == {"clips.csv", "layout.yaml", "frames/1.png", "a.h5", "a.eaf"}


def test_image_directory_takes_its_frame_rate_from_the_table(load_table, tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(20):
        (tmp_path / f"frames/{number}.pgm").write_bytes(b"P5 2 2 255 abcd")
    (clip,) = load_table("path,label,end,fps\nframes,x,1,10")
    assert clip.video == harflow.Video(tmp_path / "frames", None, 1, 10)
    assert "frames has no times" in load_table("path,label,end\nframes,x,1").problems[0]


def test_fps_argument_applies_only_to_files_without_one_in_the_table(load_table, tmp_path):
    shutil.copy(tmp_path / "b.csv", tmp_path / "c.csv")
    load_table("path,label,fps,startFrame,endFrame\nb.csv,x,20,0,39\nc.csv,y,,0,39")
    clips = list(harflow.load_dataset(tmp_path, fps=10))
    assert [clip.tracks.fps for clip in clips] == pytest.approx([20, 10])
    assert [(clip.id, clip.end) for clip in clips] == [
        ("b.csv#frames=0,40", 2),
        ("c.csv#frames=0,40", 4),
    ]


def test_parallel_prefetch_fills_the_cache(load_table, monkeypatch):
    def map_then_disable_parsing(function, files, title):
        items = function(files)
        monkeypatch.setattr(user_dataset, "read_keypoints", None)
        return items

    monkeypatch.setattr(user_dataset, "should_use_processes", lambda file_count: True)
    monkeypatch.setattr(user_dataset, "map_processes", map_then_disable_parsing)
    assert [len(clip.tracks) for clip in load_table("path,label\na.csv,x\nb.csv,y")] == [100, 100]
