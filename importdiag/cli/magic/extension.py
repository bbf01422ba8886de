"""The magic itself, as IPython sees it."""

from __future__ import annotations

from IPython.core.error import UsageError as MagicUsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from IPython.display import publish_display_data

from importdiag.cli.magic.magic_line import HelpShown, options_from
from importdiag.cli.magic.messages import Request
from importdiag.cli.magic.not_python import refuse_what_is_not_python
from importdiag.cli.magic.supervising import ask_worker
from importdiag.model.errors import ImportdiagError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importdiag.model.report import Report


@magics_class
class ImportdiagMagics(Magics):
    @no_var_expand
    @line_cell_magic
    def importdiag(self, line: str, cell: str | None = None) -> Report | None:
        """Explain why an import, or a program's start, is slow.

        Usage::

            %importdiag [options] CODE
            %importdiag [options] MODULE...
            %importdiag [options] -- COMMAND ARG...

            %%importdiag [options]
            CODE

        The code runs in a fresh process of this interpreter, so it has none of your variables.
        The options are those of `importdiag run`, and `%importdiag --help` lists them.
        With -o, the magic also returns the report: `report = %importdiag -o import torch`.
        """
        try:
            options = options_from(line, cell)
            if options.code is not None:
                refuse_what_is_not_python(options.code)
            reply = ask_worker(Request(options, in_notebook=hasattr(self.shell, "kernel")))
        except HelpShown:
            return None
        except ImportdiagError as error:
            raise MagicUsageError(str(error)) from None
        if reply.display:
            publish_display_data(reply.display)
        # Some mistakes, such as a wrong --process, are found only once there is a report.
        if reply.error:
            raise MagicUsageError(reply.error)
        return reply.report
