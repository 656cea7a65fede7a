import json
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "alerts_to_chat.py"


def test_each_alert_is_one_message_in_which_users_words_are_plain_text(capsys):
    outage = runpy.run_path(str(EXAMPLE))["OUTAGE"]
    new, spike = map(json.loads, capsys.readouterr().out.splitlines())
    assert new["blocks"][0]["text"]["text"].startswith("New topic: ")
    assert new["blocks"][2]["text"]["text"] == f"For example: {outage}"
    assert spike["blocks"][0]["text"]["text"] == "Spike: order, refund"
    for message in (new, spike):
        assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}
        assert message["text"].replace(" ", "").isalnum()
