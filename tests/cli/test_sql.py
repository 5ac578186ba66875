import json

import pytest
from typer.testing import CliRunner

from tests.warehouse.homes import Scene
from warpboard.cli.app import app
from warpboard.errors import UsageError


def test_a_piped_query_may_be_utf_16_but_no_code_page_is_guessed(tmp_path):
    Scene(tmp_path)

    def asked(encoding, word="café"):
        query = f"select '{word}' as word;\r\n".encode(encoding)
        arguments = ["sql", "-", "--json", "--home", str(tmp_path)]
        return json.loads(CliRunner().invoke(app, arguments, query, catch_exceptions=False).stdout)

    assert asked("utf-16") == [{"word": "café"}]
    assert asked("utf-8", "\ufffd") == [{"word": "\ufffd"}]
    with pytest.raises(UsageError, match="UTF-8"):
        asked("cp1252")
