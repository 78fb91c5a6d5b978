"""The fields of [derived] and [windows], and what each is computed from."""

from collections.abc import Iterable, Iterator, Mapping

from streamgrad.config.expressions import Node, parse_expression
from streamgrad.config.features import Features
from streamgrad.config.label import Label
from streamgrad.config.section import Names
from streamgrad.config.windows import Window

MAX_DERIVED = 200
MAX_WINDOWS = 50


class Computed:
    """Raises ValueError."""

    def __init__(self, derived: Mapping[str, str], windows: Mapping[str, Window]) -> None:
        if len(derived) > MAX_DERIVED or len(windows) > MAX_WINDOWS:
            raise ValueError(
                f"the limits are {MAX_DERIVED} derived fields and {MAX_WINDOWS} windows"
            )
        for name in sorted(derived.keys() & windows.keys()):
            raise ValueError(f'"{name}" is under both [derived] and [windows]; rename one')
        self.windows = windows
        self.trees: dict[str, Node] = {}
        for name, text in derived.items():
            try:
                self.trees[name] = parse_expression(text)
            except ValueError as error:
                raise ValueError(f"derived.{name}: {error}") from None

    def __contains__(self, name: object) -> bool:
        return name in self.trees or name in self.windows

    def behind(self, names: Iterable[str], counting: bool = True) -> Names:
        """These fields and all that they are computed from, each after its own sources.

        What a window adds up is needed only while `counting`, and not to read it.
        """
        found: dict[str, None] = {}

        def visit(name: str, path: Names) -> None:
            if name in path:
                raise ValueError(f'"{name}" is computed from itself; give it a name of its own')
            if name not in found:
                for source in self._sources(name, counting):
                    visit(source, (*path, name))
                found[name] = None

        for name in names:
            visit(name, ())
        return tuple(found)

    def raw(self, names: Iterable[str], counting: bool = True) -> Names:
        """The events' own fields that these need."""
        return tuple(name for name in self.behind(names, counting) if name not in self)

    def nodes(self, names: Iterable[str]) -> Iterator[Node]:
        for name in self.behind(names):
            yield from self.trees[name].walk() if name in self.trees else ()

    def outcome_fields(self, label: Label, features: Features) -> set[str]:
        """Those that tell of the label, and so are not known when an event is scored."""
        known = set(self.raw(features.fields, counting=False))
        hidden = {label.field, *self.raw([label.field])} - known
        return hidden | {name for name in self.trees if hidden.intersection(self.behind([name]))}

    def check(self, label: Label, features: Features) -> None:
        self.behind([*self.trees, *self.windows])
        for name in features.fields:
            if label.field in self.behind([name], counting=False):
                raise ValueError(f'"{name}" is computed from the label "{label.field}"')
        if label.time in self:
            raise ValueError(f'label.time is "{label.time}"; name a field of the events')
        users = dict.fromkeys(label.fields, "[label]")
        for name in self.windows:
            users |= dict.fromkeys(self._sources(name, True), f"windows.{name}")
        for name, user in users.items():
            for window_name in filter(self.windows.__contains__, self.behind([name])):
                raise ValueError(f'{user} cannot read the window "{window_name}"')

    def _sources(self, name: str, counting: bool) -> Names:
        if window := self.windows.get(name):
            return (*window.keys, *filter(None, [window.of] * counting))
        nodes = self.trees[name].walk() if name in self.trees else ()
        return tuple(node.text for node in nodes if node.kind == "field")
