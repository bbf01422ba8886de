name: Bug report
description: importdiag failed, gave a wrong answer, or changed how your program behaves.
labels: [bug]
body:
  - type: markdown
    attributes:
      value: |
        Please attach a bundle. It shows what importdiag saw, so we need no access to your machine.
        Give it the same target and measuring options as the run that went wrong:

        ```sh
        importdiag bundle -o bug.zip mypkg
        importdiag bundle -o bug.zip --timeout 60 -- python app.py
        ```

        **This issue is public, so read `summary.md` in the zip first.** A bundle masks user names,
        arguments and secrets. It keeps paths, module names and the hosts that your program
        connected to. Do not attach a file from `--save-recording`, as that is not masked.
  - type: textarea
    id: problem
    attributes:
      label: What went wrong?
      description: Give the command that you ran, what it printed, and what you expected.
    validations:
      required: true
  - type: textarea
    id: bundle
    attributes:
      label: Bundle
      description: >-
        Drag `bug.zip` here, and paste its `summary.md`. If you cannot make or share a bundle, say
        so. If importdiag itself fails, run it again with `IMPORTDIAG_TRACEBACK=1` and paste the
        traceback, which is not masked.
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: Your set-up
      description: >-
        If there is no bundle, paste the output of `importdiag --version` and `importdiag doctor`.
        It has paths, and is not masked.
      render: text
