"""Three-way merging of stored text files, by libgit2."""

from unstep.snapshots.storage.entries import FILE, Entry
from unstep.snapshots.storage.trees import Trees

LARGEST_MERGE = 32 << 20


def merge_text(trees: Trees, source: Entry | None, target: Entry | None, current: Entry | None) -> bytes | None:
    """The current text with the change from source to target made to it, or None if that is not clear."""
    entries = [entry for entry in (source, current, target) if entry and entry.kind == FILE]
    if len(entries) < 3 or any(entry.size > LARGEST_MERGE for entry in entries):
        return None
    contents = [trees.objects.read(entry.oid) for entry in entries]
    if any(b"\0" in content for content in contents):  # UTF-16 too: its lines do not end where git thinks
        return None
    import pygit2

    # A repository with no path reads no configuration and no attributes.
    repository = pygit2.Repository()
    repository.set_odb(pygit2.Odb(str(trees.objects.folder)))
    # pygit2 decodes the result as UTF-8, so each byte travels as one character.
    oids = [trees.objects.add(b"blob", content.decode("latin-1").encode()) for content in contents]
    base, ours, theirs = (pygit2.IndexEntry("file", pygit2.Oid(raw=oid), pygit2.enums.FileMode.BLOB) for oid in oids)
    result = repository.merge_file_from_index(base, ours, theirs)
    assert not isinstance(result, str)
    return (result.contents or "").encode("latin-1") if result.automergeable else None
