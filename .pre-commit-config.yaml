# The hooks run the tools of the active virtual environment (the `dev` extra), so their versions match CI's.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, markdown]
        require_serial: true
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^(src/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: lint-imports
        name: import layers
        entry: lint-imports --no-cache
        language: system
        files: ^(src/.*\.py|pyproject\.toml)$
        pass_filenames: false
