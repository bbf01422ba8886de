# These are the Python checks of `make lint`. They run from .venv, which `make install` creates,
# so that pyproject.toml alone says which tools and settings are used.
minimum_pre_commit_version: "2.9.0"
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi, markdown]
        require_serial: true
      # A change to one file can break another, so these two check the whole project.
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^((importdiag|native_hooks|benchmarks)/.*\.pyi?|pyproject\.toml)$
        pass_filenames: false
      - id: lint-imports
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^(importdiag/.*\.py|pyproject\.toml)$
        pass_filenames: false
