import os

import pytest

from importdiag.kit.secrets import may_hold_a_secret, not_for_everyone


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        ("SECRET_KEY = 'django-insecure'", True),
        ("self.password: str = 'sesame'", True),
        ("DATABASES = {'default': {'PASSWORD': 'sesame'}}", True),
        ("connect(host, password='sesame')", True),
        ("os.environ['API_KEY'] = b'sesame'", True),
        ("value = os.environ.get('DB_PASS', 'sesame')", True),
        ("def connect(host, token='sesame'): pass", True),
        ("URL = 'postgres://me:sesame@db/main'", True),
        ("VALUE = 'q8Zr2LmX0aPk7Vb3Nw9T'", True),
        ("FIELDS = [('password', 'sesame')]", True),
        ("def (", True),
        ("sorted(rows, key=lambda row: row['name'])\nsession.add('note')", False),
        ("token = lexer.next()\nrows.sort(key=len)", False),
        ("'''Adds two numbers.'''\nNAME = 'calculator'", False),
    ],
)
def test_a_literal_secret_is_known_in_each_usual_form(tmp_path, text, is_secret):
    (file := tmp_path / "settings.py").write_text(text)
    assert may_hold_a_secret(str(file)) == is_secret


@pytest.mark.skipif(os.name == "nt", reason="it has no modes")
@pytest.mark.parametrize(("mask", "is_secret"), [(0o022, True), (0o077, False)])
def test_a_file_is_private_if_it_is_more_so_than_a_new_one(tmp_path, mask, is_secret):
    (file := tmp_path / "settings.py").touch(0o600)
    before = os.umask(mask)
    try:
        assert may_hold_a_secret(str(file)) == is_secret
    finally:
        assert os.umask(before) == mask


@pytest.mark.skipif(os.name == "nt", reason="it has no modes")
def test_a_closed_folder_counts_unless_the_kit_is_in_it_too(tmp_path):
    (folder := tmp_path.resolve() / "closed").mkdir(0o700)
    (file := folder / "module.py").touch()
    file.chmod(0o644)
    assert not_for_everyone([str(file)], str(tmp_path / "kit")) == str(folder)
    assert not_for_everyone([str(file)], str(folder / "kit")) is None
