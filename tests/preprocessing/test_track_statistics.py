"""The cache of track statistics."""

from figures import make_action, make_clip

from harflow.preprocessing.track_statistics import collect_track_statistics, get_track_statistics


def test_statistics_follow_a_refilled_array():
    tracks, static = (make_clip(make_action(action)).tracks for action in ("wave", None))
    moving = get_track_statistics(tracks)
    assert get_track_statistics(tracks) is moving
    tracks.positions[:] = static.positions
    assert collect_track_statistics([tracks]) == [get_track_statistics(static)] != [moving]
