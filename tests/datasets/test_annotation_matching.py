"""An annotation belongs to one recording, one individual and one clock."""

import json
from dataclasses import replace

import numpy as np
import pytest
from footage import make_numbered_frames, write_footage
from formats import make_observation, make_person, write_boris_project, write_harflow_csv

import harflow
from harflow import HarflowError, Interval
from harflow.datasets.user_dataset import read_clip
from harflow.io.annotations.elan_writer import write_elan


@pytest.fixture
def load(tmp_path):
    """Return a loader of a table whose recordings, of 60 frames at 1 fps, are created on demand."""

    def load_table(table, annotations=None, name="all.csv", tracks=("",)):
        if annotations is not None:
            (tmp_path / name).write_text(annotations, "utf-8")
        header, *rows = table.split()
        people = {track: make_person(60, x=300 * i) for i, track in enumerate(tracks)}
        for row in rows:
            path = tmp_path / row.split(",")[0]
            path.parent.mkdir(exist_ok=True)
            if not path.exists():
                write_harflow_csv(path, people)
        lines = [f"{header},annotations,fps", *(f"{row},{name},1" for row in rows)]
        (tmp_path / "recordings.csv").write_text("\n".join(lines))
        return harflow.load_dataset(tmp_path)

    return load_table


def list_events(dataset):
    return [[(i.start, i.end, i.label) for i in clip.intervals] for clip in dataset]


def list_labels(dataset):
    return ["".join(interval.label for interval in clip.intervals) for clip in dataset]


def make_sheet(header, rows, step=0):
    """Return a table of intervals with the labels a, b, c and so on, `step` seconds apart."""
    lines = [f"{r},{1 + i * step},{2 + i * step},{'abcdef'[i]}" for i, r in enumerate(rows.split())]
    return "\n".join([f"{header},start,end,label", *lines])


@pytest.mark.parametrize("step", [0, 5])
@pytest.mark.parametrize(
    ("table", "header", "rows"),
    [
        ("path,subject x.csv,ana y.csv,ben", "participant", "ana ben cem"),
        ("path,subject x.csv,1 y.csv,2", "Subject ID", "01 02"),
        ("path,subject x.csv,ana y.csv,ben", "Proband", "Ana Ben"),
        ("path,subject x.csv,ana y.csv,ben", "session", "ana ben"),
        ("path ana.csv ben.csv", "trial", "ana ben"),
        ("path anaDLC_net.csv benDLC_net.csv", "video", r"C:\films\ana.mp4 ben.mp4"),
        ("path,subject ana_1.csv,ana ana_2.csv,ana", "participant,session", "ana,1 ana,2 ben,1"),
        ("path,subject p1_t2.csv,p1 p2_t1.csv,p2", "person,trial", "p1,2 p2,1 p1,1 p2,2"),
        ("path,subject s1_t2.csv,a s2_t1.csv,a", "session,trial", "1,2 2,1 1,1 2,2"),
        ("path,subject day1/a.csv,a day2/a.csv,a", "day", "1 2"),
        ("path,dose x.csv,low y.csv,high", "Dose", "low high"),
        ("path,subject,animal x.csv,a,m1 y.csv,a,m2", "animal", "m1 m2"),
        ("path,session x.csv,1 y.csv,2", "session", "1 2"),
        ("path,video x.csv,1 y.csv,2", "video", "1 2"),
        ("path,subject x.csv,1 y.csv,2", "participant,repetition", "1,2 2,1"),
    ],
)
def test_each_recording_gets_its_own_rows_of_one_sheet(load, table, header, rows, step):
    assert list_labels(load(table, make_sheet(header, rows, step))) == ["a", "b"]


@pytest.mark.parametrize(
    ("table", "header", "rows", "cause"),
    [
        ("path x.csv y.csv", "comment", "ok fine", "'y.csv' would get the same events as 'x.csv'"),
        ("path,subject x.csv,ana y.csv,ana", "participant", "ana ben", "the same events"),
        ("path a.csv a_again.csv", "video", "a.mp4 b.mp4", "the same events"),
        ("path,subject x.csv,ana y.csv,cem", "participant", "ana ben", "'ana', 'ben'.*'cem'"),
        ("path,subject x.csv,ana y.csv,ben", "participant", "ana ana", "'ana'.*not y.csv"),
        ("path,subject x.csv,ana y.csv,ben", "participant,n", "ana,1 ,2 ben,3", "fill in its cell"),
        ("path x.csv y.csv", "session", "1 2", r"'session' \('1', '2'\), none matches x.csv"),
        ("path x.csv", "session", "1 2", "none matches x.csv"),
        ("path x.csv", "video", "y.mp4", "it annotates 'y.mp4', not x.csv"),
        ("path,session x.csv,3", "session", "1", "none matches x.csv"),
    ],
)
def test_unmatched_rows_are_an_error_with_both_sides(load, table, header, rows, cause):
    with pytest.raises(HarflowError, match=cause):
        list(load(table, make_sheet(header, rows)))


def test_consecutive_trials_belong_to_one_recording(load):
    sheet = make_sheet("trial,repetition", "1,1 2,1 3,2", step=5)
    assert list_labels(load("path,subject take_1.csv,1", sheet)) == ["abc"]


def test_pairs_are_told_apart_and_keep_their_individuals(load):
    sheet = make_sheet("subject,individual", "p1,m p1,F p2,f")
    first, second = load("path,subject x.csv,p1 y.csv,p2", sheet, tracks="fm")
    assert first.intervals == (Interval(1, 2, "a", "m"), Interval(1, 2, "b", "f"))
    assert second.intervals == (Interval(1, 2, "c", "f"),)


@pytest.mark.parametrize("names", ["r1 r2", "m r2", "r1"])
def test_names_that_match_no_track_are_an_error(load, names):
    (problem,) = load("path x.csv", make_sheet("individual", names), tracks="fm").problems
    assert repr(names.split()[-1]) in problem and "'f', 'm'" in problem


def test_one_name_is_not_given_to_two_individuals(load):
    dataset = load("path,individual x.csv,m x.csv,f", make_sheet("individual", "r1"), tracks="fm")
    assert "'r1' would go to both 'm' and 'f'" in dataset.problems[0]


def test_three_individuals_need_a_row_each(load):
    sheet = make_sheet("individual", "p q r")
    (problem,) = load("path x.csv", sheet, tracks="pqr").problems
    assert "3 individuals ('p', 'q', 'r')" in problem and "`individual` column" in problem
    assert list_labels(load("path,individual x.csv,p x.csv,q x.csv,r", sheet)) == ["a", "b", "c"]


def test_individual_of_a_video_selects_its_intervals(load, tmp_path):
    path = write_footage(tmp_path / "x.mp4", make_numbered_frames(30))
    sheet = make_sheet("individual", "0 1") + "\n,0,1,c"
    dataset = load("path,individual x.mp4,0 x.mp4,1", sheet)
    assert list_labels(dataset) == ["ca", "cb"]
    assert [replace(clip, label="a").individual for clip in dataset] == ["0", "1"]
    assert read_clip(path, individual="1").individual == "1"
    assert "'0', '1'" in load("path x.mp4", make_sheet("individual", "ana ben")).problems[0]


def write_project(directory, events, *media, **fields):
    observation = make_observation(events, *media, length=60)
    observation["media_info"] |= fields.pop("media_info", {})
    return write_boris_project(directory / "study", events, {"o": observation | fields}).name


def test_the_only_observation_of_a_project_must_match(load, tmp_path):
    name = write_project(tmp_path, [(1, 2, "a")], "ana.mp4")
    dataset = load("path ben.csv ana.csv", name=name)
    assert [clip.id for clip in dataset.clips] == ["ana.csv"]
    assert "'ana.mp4', not ben.csv" in dataset.problems[0]
    assert "'ana.mp4', not ben.csv" in load("path ben.csv", name=name).problems[0]
    assert list_labels(load("path,tier ben.csv,o", name=name)) == ["a"]


def test_observation_limits_become_the_span(load, tmp_path):
    fields = {"observation time interval": [50, 70], "time offset": 100}
    name = write_project(tmp_path, [(155, 165, "a")], "a.mp4", "b.mp4", **fields)
    dataset = load("path a.csv b.csv", name=name)
    assert [(c.start, c.end, len(c.tracks)) for c in dataset] == [(50, 60, 10), (0, 10, 10)]
    assert list_events(dataset) == [[(55, 60, "a")], [(0, 5, "a")]]
    assert "outside the row's 0 to 20 s" in load("path,end a.csv,20", name=name).problems[0]


def test_creation_dates_are_removed_from_the_times(load, tmp_path):
    dates = {"media_creation_time": {"a.mp4": 1e9, "b.mp4": 1e9 + 300}}
    events = [(1e9 + 10, 1e9 + 20, "a"), (1e9 + 305, 1e9 + 315, "a")]
    fields = {"media_info": dates, "media_creation_date_as_offset": True}
    name = write_project(tmp_path, events, "a.mp4", "b.mp4", **fields)
    assert list_events(load("path a.csv b.csv", name=name)) == [[(10, 20, "a")], [(5, 15, "a")]]


def test_images_are_located_by_their_number(load, tmp_path):
    name = write_project(tmp_path, [(3, 6, "a")], type="IMAGES", directories_list=["frames"])
    project = json.loads((tmp_path / name).read_text())
    coded = [[7 * number, "", "a", "", "", number, f"frames/{number}.jpg"] for number in (3, 6)]
    project["observations"]["o"]["events"] = coded
    assert list_events(load("path frames.csv", json.dumps(project), name)) == [[(2, 5, "a")]]


def test_offset_of_a_second_player_needs_the_project(load, tmp_path):
    fields = {"file": {"1": ["a.mp4"], "2": ["b.mp4"]}, "media_info": {"offset": {"2": 4}}}
    name = write_project(tmp_path, [(10, 20, "a")], **fields)
    assert list_events(load("path a.csv b.csv", name=name)) == [[(10, 20, "a")], [(6, 16, "a")]]
    assert "start at different times" in load("path,tier c.csv,o", name=name).problems[0]
    export = "Observation id,Source,Subject,Behavior,Behavior type,Start (s),Stop (s)\n"
    export += "o,player #1:a.mp4|player #2:b.mp4,,a,STATE,10,20"
    (problem,) = load("path a.csv b.csv", export).problems
    assert "row 3" in problem and "list the BORIS project file" in problem


@pytest.mark.parametrize("variable", ["Start", "Stop", "Status", "Time", "Subject", "Observation"])
@pytest.mark.parametrize(
    ("titles", "rows"),
    [("Start (s),Stop (s)", ["STATE,10,20"]), ("Time", ["START,10", "STOP,20"])],
)
def test_independent_variables_replace_no_column(load, variable, titles, rows):
    lines = [f"Observation id,Source,{variable},Subject,Behavior,Behavior type,{titles}"]
    lines += [f"o,player #1:a.mp4,5,,a,{row}" for row in rows]
    assert load("path a.csv", "\n".join(lines))[0].intervals == (Interval(10, 20, "a"),)


def test_joined_exports_keep_a_clock_for_each_video(load):
    rows = ["1,x.mp4,a,START", "9,x.mp4,a,STOP", "2,y.mp4,a,START", "4,y.mp4,a,STOP"]
    export = "\n".join(["Time,Media file path,Behavior,Status", *rows])
    assert list_events(load("path x.csv y.csv", export)) == [[(1, 9, "a")], [(2, 4, "a")]]


def test_frames_are_counted_at_the_annotation_files_own_rate(load):
    sheet = "start_frame,end_frame,label,fps\n25,49,a,12.5"
    assert list_events(load("path x.csv", sheet)) == [[(2, 4, "a")]]


def test_labels_of_each_frame_must_fit_the_recording(load):
    def load_frames(count, table="path x.csv"):
        return load(table, "rest\n" * 10 + "walk\n" * (count - 10), "x.txt")

    (clip,) = load_frames(59)
    assert (clip.start, clip.end, clip.intervals[-1]) == (0, 59, Interval(10, 59, "walk"))
    assert load_frames(61)[0].end == 60
    assert load_frames(30, "path,end x.csv,30")[0].end == 30
    for count in (30, 120):
        assert f"labels {count} frames" in load_frames(count).problems[0]
        assert "x.csv has 60" in load_frames(count, "path,end x.csv,20").problems[0]


def test_timed_labels_annotate_the_time_that_they_cover(load):
    def load_times(first, stop):
        rows = (f"{step / 2},{int(step < 25)}" for step in range(2 * first, 2 * stop))
        return load("path x.csv", "\n".join(["time,groom", *rows]))

    (clip,) = load_times(10, 30)
    assert (clip.start, clip.end, clip.intervals) == (10, 30, (Interval(10, 12.5, "groom"),))
    assert "past the recording's end" in load_times(10, 90).problems[0]


def test_frame_labels_follow_the_timestamps_of_a_video(load, tmp_path):
    ticks = [*range(10), *range(20, 40, 2)]
    write_footage(tmp_path / "x.mp4", make_numbered_frames(20), ticks=ticks)
    (clip,) = load("path x.mp4", "background\n" * 10 + "a\n" * 5 + "background\n" * 5, "x.txt")
    assert clip.intervals == (Interval(2, 3, "a"),)


def test_keypoints_of_a_late_picture_move_to_the_players_clock(tmp_path):
    frames = make_numbered_frames(20)
    video = write_footage(tmp_path / "x.mp4", frames, ticks=range(10, 30), audio_seconds=3)
    keypoints = write_harflow_csv(tmp_path / "x", {"": make_person(20)})
    times = read_clip(video, keypoints, fps=10).tracks.times
    np.testing.assert_allclose(times, np.arange(10, 30) / 10)


PREDICTIONS = [Interval(1, 2, "=1+1"), Interval(3, 4.5, "wave"), Interval(3.5, 6, "sit")]
ANNOTATOR = 'ANNOTATOR="harflow (predicted)"'


def list_confirmed(dataset):
    return [interval.confirmed for interval in dataset[0].intervals]


@pytest.fixture
def predicted_eaf(tmp_path):
    write_elan(tmp_path / "x.eaf", PREDICTIONS)
    return (tmp_path / "x.eaf").read_text("utf-8")


@pytest.mark.parametrize("events", [PREDICTIONS, []])
@pytest.mark.parametrize("is_version_2", [False, True])
def test_unedited_elan_predictions_need_an_annotator(load, tmp_path, events, is_version_2):
    write_elan(tmp_path / "x.eaf", events)
    text = (tmp_path / "x.eaf").read_text("utf-8")
    # ELAN numbers the time slots anew.
    text, annotator = text.replace('"ts', '"ts10'), ANNOTATOR
    if is_version_2:
        annotator = 'ANNOTATOR=""'
        text = text.replace("harflow.predictions", "other").replace(ANNOTATOR, annotator)
    assert "your name as the Annotator" in load("path x.csv", text, "x.eaf").problems[0]
    (clip,) = load("path x.csv", text.replace(annotator, 'ANNOTATOR="Ana"', 1), "x.eaf")
    assert clip.is_confirmed and list(clip.intervals) == events


@pytest.mark.parametrize("edit", [('"4500"', '"4400"'), (">wave</ANN", ">sit</ANN")])
def test_only_the_edited_event_is_confirmed(load, predicted_eaf, edit):
    dataset = load("path x.csv", predicted_eaf.replace(*edit), "x.eaf")
    assert list_confirmed(dataset) == [False, True, False]
    assert not dataset[0].is_confirmed
    assert any("2 unconfirmed predictions" in note for note in dataset.notes)


def test_deleting_a_prediction_is_an_edit(load, predicted_eaf):
    before, _, rest = predicted_eaf.partition("<ANNOTATION>")
    text = before + rest.partition("</ANNOTATION>")[2]
    assert list_confirmed(load("path x.csv", text, "x.eaf")) == [False, False]


def test_events_file_is_confirmed_by_removing_confidences(load):
    def load_events(*rows, title=",confidence"):
        return load("path x.csv", "\n".join([f"path,start,end,label{title}", *rows]))

    assert "delete the `confidence` column" in load_events("x.mp4,1,2,a,1").problems[0]
    assert "delete the `confidence` column" in load_events().problems[0]
    assert list_confirmed(load_events("x.mp4,1,2,a,0.9", "x.mp4,3,4,a,")) == [False, True]
    (clip,) = load_events("x.mp4,1,2,'=1+1", "x.mp4,3,4,=1+1", title="")
    assert clip.is_confirmed and {interval.label for interval in clip.intervals} == {"=1+1"}


@pytest.mark.parametrize("ratings", ["high low", "1 5", "1 1"])
def test_an_annotators_ratings_are_not_predictions(load, ratings):
    assert load("path x.csv", make_sheet("confidence", ratings))[0].is_confirmed


def test_events_of_a_renamed_track_go_to_its_individual(load, tmp_path):
    rows = (f"{i},{1 if i < 30 else 7},{i},20,{i + 30},90" for i in range(60))
    (tmp_path / "x.csv").write_text("\n".join(["frame,track,nose_x,nose_y,tail_x,tail_y", *rows]))
    sheet = make_sheet("individual", "1 7", step=40)
    assert [event.individual for event in load("path x.csv", sheet)[0].intervals] == ["1", "1"]
    assert "'1'" in load("path,individual x.csv,7", sheet).problems[0]
