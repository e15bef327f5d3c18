"""The first process on a hosted machine: it moves files, and passes every other request on to the guest."""

import errno
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from smolforge.sandboxes.guest import wire
from smolforge.sandboxes.hosted.remote import launch, lines
from smolforge.sandboxes.hosted.remote.folder import Folder
from smolforge.sandboxes.hosted.remote.tree import Change, Tree, read_batch, take_batch


class Relay:
    """Requests and answers have the guest's form. It stays root, where commands cannot reach it."""

    def __init__(self) -> None:
        self._guest, self._theirs = socket.socketpair()
        self._writing = threading.Lock()
        self._outgoing: Iterator[Change] = iter(())

    def serve(self) -> None:
        decoder = lines.Decoder()
        while data := os.read(0, 1 << 20):
            for ticket, verb, *arguments in decoder.feed(data):
                try:
                    results = self._answer(verb.decode(), arguments)
                except OSError as error:
                    self._send(ticket, error.errno or errno.EIO, f"{error.strerror} ({error.filename})")
                    continue
                if results is None:
                    self._guest.sendall(wire.pack(ticket, verb, *arguments))
                else:
                    self._send(ticket, 0, *results)

    def _answer(self, verb: str, arguments: list[bytes]) -> list[wire.Field] | None:
        match verb, arguments:
            case "identify", paths:
                return [launch.identity(os.fsdecode(path)) for path in paths]
            case "prepare", [as_root, gitconfig, whole, targets, *folders]:
                for target in wire.unpack(targets):
                    launch.clear_the_way(target)
                return self._prepare(as_root == b"1", gitconfig, whole == b"1", [*map(wire.unpack, folders)])
            case "put", [name, *batch]:
                return self._put(self._trees[name.decode()], batch)
            case "get", [name, room]:
                self._outgoing = self._trees[name.decode()].changes(int(room))
                return take_batch(self._outgoing)
            case "more", []:
                return take_batch(self._outgoing)
            case "exit", []:
                os._exit(0)
        return None

    def _prepare(self, as_root: bool, gitconfig: bytes, whole: bool, folders: list[list[str]]) -> list[wire.Field]:
        owner = None if as_root else launch.add_user()
        home = launch.vacate(launch.HOME, [], owner)
        with Folder(home, owner).make_file(".gitconfig", 0o644) as file:
            file.write(gitconfig)
        self._trees = {"scratch": Tree(Folder("/", owner)), "read": Tree(Folder("/"))}
        for number, (path, *apart) in enumerate(folders):
            folder = Folder(launch.vacate(path, apart, owner), owner)
            self._trees[str(number)] = Tree(folder, apart, whole=whole, remote=True)
        root = self._trees["0"].folder.path
        is_first = launch.start_guest(self._theirs, owner)
        self._theirs.close()
        threading.Thread(target=self._pass_answers, daemon=True).start()
        return [root, int(is_first), int(os.getuid() == 0), wire.pack(*launch.variables())]

    def _put(self, tree: Tree, batch: list[bytes]) -> list[wire.Field]:
        """Each path that could not be changed, followed by why."""
        failures: dict[str, str] = {}
        for change in read_batch(batch):
            is_edit = change.path in tree.known
            try:
                tree.apply(change)
                if is_edit and change.path.endswith(".py"):  # Python trusts bytecode of the same size and second
                    tree.folder.remove(os.path.join(os.path.dirname(change.path), "__pycache__"))
            except OSError as error:
                failures[change.path] = error.strerror or ""
                with suppress(OSError):
                    tree.abandon()
        return [text for failure in failures.items() for text in failure]

    def _pass_answers(self) -> None:
        inbox = bytearray()
        with suppress(OSError):
            while data := self._guest.recv(1 << 18):
                inbox += data
                while message := wire.take(inbox):
                    self._send(*message)
        os._exit(1)  # which tells smolforge that the guest has died

    def _send(self, *fields: wire.Field) -> None:
        with self._writing:
            sys.stdout.buffer.writelines(lines.encode(*fields))
            sys.stdout.buffer.flush()
