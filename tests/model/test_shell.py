"""Commands are written so that each shell reads the same words back."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.model.shell import command_line, setting_variable, words_of_windows_line

WORDS = [r"C:\Program Files\python.exe", "-c", 'print("it\'s")', "R&D\\", "%TEMP%", "-X.y", "a.py"]


def test_powershell():
    expected = (
        r"""& 'C:\Program Files\python.exe' -c 'print("it''s")' 'R&D\' '%TEMP%' '-X.y' a.py"""
    )
    assert command_line(WORDS, "powershell") == expected


def test_cmd():
    expected = r""""C:\Program Files\python.exe" -c "print(""it's"")" "R&D\\" ""^%"TEMP"^%"" """
    assert command_line(WORDS[:5], "cmd") == expected.strip()


@pytest.mark.parametrize(
    ("shell", "setting", "removing"),
    [
        ("sh", "export N='a $b'", "unset N"),
        ("powershell", "$env:N = 'a $b'", "$env:N = $null"),
        ("cmd", 'set "N=a $b"', 'set "N="'),
    ],
)
def test_variables(shell, setting, removing):
    assert setting_variable("N", "a $b", shell) == setting
    assert setting_variable("N", None, shell) == removing


@given(st.lists(st.text('ab \t\\"é', max_size=6), max_size=4))
def test_what_subprocess_joins_for_windows_is_split_again(words):
    assert words_of_windows_line(subprocess.list2cmdline(words)) == words
