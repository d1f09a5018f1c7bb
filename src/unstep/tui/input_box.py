"""The box that prompts are typed in, and its keys."""

import asyncio
import sys
import time
from collections.abc import Callable
from itertools import takewhile

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import fragment_list_to_text
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Dimension, Window
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, HighlightIncrementalSearchProcessor
from prompt_toolkit.widgets import SearchToolbar

from unstep.core.errors import UnstepError
from unstep.core.text import one_line, size
from unstep.history.root import find_root
from unstep.system.identity import project_folder
from unstep.tui.completion import PromptCompleter
from unstep.tui.dialogs import ENTER, NEW_LINE
from unstep.tui.lines import ACCENT, BAR, BOLD, DIM, PLAIN, Line, cells, padded
from unstep.tui.pastes import MOST_PASTED, Pastes, clipboard_images, with_images_mentioned
from unstep.tui.terminal import Submission, Terminal

DOUBLE_ESCAPE = 0.5
DOUBLE_INTERRUPT = 2.0
HABITUAL_ENTER = 0.25
MOST_ROWS = 10
MOST_COMPLETIONS = 8
NO_IMAGE = "No image on the clipboard." + " Reading it takes wl-paste or xclip." * (sys.platform == "linux")


class InputBox:
    """The text being typed, with its pastes."""

    def __init__(self, terminal: Terminal, history: History, submit: Callable[[Submission], None]) -> None:
        self._terminal = terminal
        self._submit = submit
        self.remark = ""  # shown under the box until the next key
        self._escaped_at = self._interrupted_at = self._typed_at = float("-inf")
        self._answered_at = float("-inf")
        self._pasting = False
        self._editor: asyncio.Task[None] | None = None
        self.buffer = Buffer(
            history=history,
            completer=PromptCompleter(terminal),
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_insert=self._note_typing,
        )
        self._pastes = Pastes(self.buffer)
        self.search = SearchToolbar(backward_search_prompt="  search history: ", ignore_case=True)
        hint = AfterInput([(DIM, "Ask for something, or /help")])
        self.window = Window(
            BufferControl(
                self.buffer,
                key_bindings=self._bindings(),
                search_buffer_control=self.search.control,
                preview_search=True,
                include_default_input_processors=False,
                input_processors=[
                    HighlightIncrementalSearchProcessor(),
                    ConditionalProcessor(hint, Condition(self._is_untouched)),
                ],
            ),
            height=Dimension(min=1, max=MOST_ROWS),
            dont_extend_height=True,
            wrap_lines=True,
            cursorline=True,  # only this row is painted to the edge: a wide one above it would break on a resize
            get_line_prefix=lambda line, wrap: [(ACCENT, BAR)],
        )

    @property
    def quitting(self) -> bool:
        """Ctrl-C would quit now."""
        return not self.buffer.text and time.monotonic() - self._interrupted_at < DOUBLE_INTERRUPT

    @property
    def in_editor(self) -> bool:
        return self._editor is not None and not self._editor.done()

    def note_answer(self) -> None:
        """An Enter that follows `y` out of habit must not send whatever the box holds."""
        self._answered_at = time.monotonic()

    def offer(self, text: str) -> None:
        self.buffer.document = Document("\n".join(filter(None, (self._pastes.folded(text), self.buffer.text))))

    def completions(self, width: int) -> list[Line]:
        state = self.buffer.complete_state
        if state is None:
            return []
        top = max((state.complete_index or 0) - MOST_COMPLETIONS + 1, 0)
        shown = state.completions[top : top + MOST_COMPLETIONS]
        names = [one_line(fragment_list_to_text(completion.display)) for completion in shown]
        column = min(max(map(cells, names), default=0) + 4, width)
        lines = []
        for name, completion in zip(names, shown, strict=True):
            label = (
                (f"{ACCENT} {BOLD}", f"❯ {name}") if completion is state.current_completion else (PLAIN, f"  {name}")
            )
            lines.append([*padded([label], column), (DIM, completion.display_meta_text)])
        return lines

    @property
    def _is_command(self) -> bool:
        return self.buffer.text.startswith("!") or self.buffer.text.partition(" ")[0] in self._terminal.commands

    def _is_untouched(self) -> bool:
        return not self.buffer.text and self._typed_at < 0 and not is_searching()

    def _note_typing(self, buffer: Buffer) -> None:
        self._typed_at, self.remark = time.monotonic(), ""

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        empty = Condition(lambda: not self.buffer.text)
        keys.add("enter")(self._enter)
        keys.add("c-j")(self._line_feed)
        keys.add("escape", "enter")(lambda event: self.buffer.insert_text("\n"))
        keys.add("escape")(self._escape)
        keys.add("escape", "escape")(self._escape_twice)  # or else the second would make an Alt key of the next
        keys.add("escape", "/")(self._escape_then_command)
        keys.add("c-c")(self._control_c)
        keys.add("<sigint>")(self._control_c)
        keys.add("c-d", filter=empty)(lambda event: self._terminal.closed.set())
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        keys.add("c-g")(self._edit)
        keys.add("c-x", "c-e")(self._edit)
        keys.add("up", filter=empty)(self._up)
        keys.add("c-v")(lambda event: event.app.create_background_task(self._paste_image()))
        keys.add("tab")(self._complete)
        keys.add("s-tab")(lambda event: self._submit(Submission("/mode next", echo=False)))
        keys.add("c-o")(lambda event: self._submit(Submission("/output", echo=False)))
        keys.add(Keys.BracketedPaste)(self._paste)
        return keys

    def _enter(self, event: KeyPressEvent) -> None:
        if self._typed_at < self._answered_at > time.monotonic() - HABITUAL_ENTER:
            return
        buffer = self.buffer
        chosen = buffer.complete_state and buffer.complete_state.current_completion
        if self._is_inside_paste(event) or event.data == NEW_LINE:
            buffer.insert_text("\n")
        elif chosen and chosen.text.startswith("@"):
            buffer.insert_text("" if chosen.text.endswith("/") else " ")
            buffer.complete_state = None
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            self._send()

    def _send(self) -> None:
        if not self._is_command and "\n" not in self.buffer.text:
            self.buffer.text = with_images_mentioned(self.buffer.text)
        if text := self._take():
            self._submit(Submission(self._completed(text)))

    def _up(self, event: KeyPressEvent) -> None:
        if waiting := self._terminal.take_back():
            self.offer(waiting)
        else:
            self.buffer.auto_up()

    def _completed(self, text: str) -> str:
        """The start of a command's name is enough, when the list under the box holds only that one."""
        names = [name for name in self._terminal.commands if name.startswith(text)]
        return names[0] if len(names) == 1 else text

    def _is_inside_paste(self, event: KeyPressEvent) -> bool:
        """A terminal that does not mark its pastes gives them away: the next line arrives with this Enter."""
        event.key_processor.feed_multiple(event.app.input.read_keys())  # a long one takes several reads
        waiting = [press for press in event.key_processor.input_queue if len(press.key) == 1 or press.key in ENTER]
        if not self._pasting and not self.buffer.text.startswith(("/", "!")):
            line = "".join(press.key for press in takewhile(lambda press: press.key not in ENTER, waiting))
            is_command = line.partition(" ")[0] in self._terminal.commands
            self._pasting = len({press.key for press in waiting} - {*ENTER}) > 3 and not is_command
        self._pasting = self._pasting and bool(waiting)
        return self._pasting

    def _line_feed(self, event: KeyPressEvent) -> None:
        """Ctrl-J is a new line. But Enter reads as Ctrl-J when it was typed before the prompt was up."""
        if time.monotonic() - self._typed_at < 0.03 or self._pasting or self.buffer.text.startswith("/"):
            self._enter(event)
        elif self.buffer.text:
            self.buffer.insert_text("\n")

    def _escape(self, event: KeyPressEvent) -> None:
        self.buffer.complete_state = None
        earlier, self._escaped_at = self._escaped_at, float("-inf")
        if self._terminal.interrupt():
            return
        if time.monotonic() - earlier > DOUBLE_ESCAPE:
            self._escaped_at = time.monotonic()
        elif not self._take():
            self._submit(Submission("/rewind", echo=False))

    def _escape_twice(self, event: KeyPressEvent) -> None:
        self._escaped_at = time.monotonic()
        self._escape(event)

    def _escape_then_command(self, event: KeyPressEvent) -> None:
        """A slow connection can deliver the two together."""
        self._escape(event)
        self.buffer.insert_text("/")

    def _control_c(self, event: KeyPressEvent) -> None:
        if self._terminal.interrupt() or self._take():
            return
        if self.quitting:
            self._terminal.closed.set()
        self._interrupted_at = time.monotonic()
        if event.app.loop:
            event.app.loop.call_later(DOUBLE_INTERRUPT, event.app.invalidate)

    def _complete(self, event: KeyPressEvent) -> None:
        if self._pasting:
            self.buffer.insert_text("\t")
        elif self.buffer.complete_state:
            self.buffer.complete_next()
        else:
            self.buffer.start_completion(select_first=True)

    def _edit(self, event: KeyPressEvent) -> None:
        self.buffer.document = Document(self._pastes.expanded(self.buffer.text))
        self._editor = self.buffer.open_in_editor()

    def _paste(self, event: KeyPressEvent) -> None:
        if len(event.data) > MOST_PASTED:
            too_long = f"That paste is over {size(MOST_PASTED)}, so it was dropped."
            self._terminal.complain(UnstepError(too_long, hint="Save it to a file, and name that."))
        elif text := event.data.replace("\r\n", "\n").replace("\r", "\n"):
            self.buffer.insert_text(self._pastes.folded(text) if self._is_command else self._pastes.pasted(text))
        else:  # what a terminal pastes when the clipboard holds a picture
            event.app.create_background_task(self._paste_image())

    async def _paste_image(self) -> None:
        paths = await asyncio.to_thread(clipboard_images, project_folder(find_root(self._terminal.folder)) / "pasted")
        self.buffer.insert_text("".join(f"{self._pastes.image(path)} " for path in paths))
        self.remark = "" if paths else NO_IMAGE
        self._terminal.refresh()

    def _take(self) -> str:
        """Empty the box. Up brings back what it held."""
        text = self._pastes.expanded(self.buffer.text).strip("\n").rstrip()
        if text and self.buffer.history.get_strings()[-1:] != [text]:
            self.buffer.history.append_string(text)
        self.buffer.reset()
        return text
