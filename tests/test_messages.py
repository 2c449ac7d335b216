import copy
import pickle

import pytest

from toolkit.config import explain
from toolkit.errors import RunStopped, ToolkitError, listening, warn, within
from toolkit.messages import Message, Option, bare


def shouted(message):
    return Message(message).spelled(lambda option: option.name.upper())


def test_a_message_is_the_string_that_python_users_read():
    message = Message("Use ", Option("sheet", "Q1"), ", ", Option("seed"), " or ", bare("limit"))
    assert message == "Use sheet='Q1', seed= or limit"


def test_only_options_are_respelled():
    assert shouted(Message("No 'limit=5'. Use ", Option("limit"))) == "No 'limit=5'. Use LIMIT"


def test_options_survive_wrapping_scrubbing_copying_and_pickling():
    with pytest.raises(ToolkitError) as caught, within("In a.csv"):
        raise RunStopped(Message("Raise ", Option("max_usd")))
    error = caught.value
    for kept in (error, explain(error), copy.deepcopy(error), pickle.loads(pickle.dumps(error))):
        assert shouted(kept) == "In a.csv: Raise MAX_USD"


def test_warnings_keep_their_options():
    with listening() as heard:
        warn("Use ", Option("all_rows", True))
        warn("Fine")
    assert shouted(Message.joined(". ", heard)) == "Use ALL_ROWS. Fine"
