"""The manifest of a tracker's result directory, which prevents mixing results of different runs."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from glob import escape
from pathlib import Path
from typing import Any

from cswin.core.files import TEMPORARY_FILE_GLOB
from cswin.core.versioned import load_versioned, save_versioned
from cswin.evaluation.fingerprints import SequenceHashes, compute_fingerprint, compute_sequence_hashes
from cswin.evaluation.protocols import RunProtocol, TrackingJob, get_two_way_path
from cswin.evaluation.results import get_result_path, list_sidecar_paths
from cswin.sequences.errors import CswinError, format_name_list
from cswin.sequences.sequence import VideoSequence
from cswin.trackers.external import is_user_tracker
from cswin.trackers.user_code import SourceFiles, find_changed_sources, list_nearby_sources

MANIFEST_VERSION = 2
MANIFEST_FILENAME = "run.json"

type HashCache = dict[str, SequenceHashes]  # the current hashes of sequences, by name


@dataclass(frozen=True)
class RunManifest:
    label: str
    suite: str
    protocol: RunProtocol
    tracker: dict[str, Any]  # the spec's identity
    sequences: dict[str, str]  # fingerprints by name; empty until a sequence has a result
    stat_signatures: dict[str, str] = field(default_factory=dict)
    sources: SourceFiles | None = field(default_factory=dict)  # of a user's tracker; None in version 1

    @classmethod
    def load(cls, directory: Path) -> RunManifest:
        migrations = {1: lambda table: table | {"sources": None}}
        return load_versioned(directory / MANIFEST_FILENAME, cls, MANIFEST_VERSION, migrations)

    def save(self, directory: Path) -> None:
        save_versioned(directory / MANIFEST_FILENAME, self, MANIFEST_VERSION, indent=1)

    def merge_with_stored(
        self, directory: Path, jobs: Iterable[TrackingJob], overwrite: bool, cache: HashCache
    ) -> RunManifest | None:
        """Return this manifest merged with the one in `directory`, or None to discard the stored results.

        Raise CswinError if `directory` has results that this run can neither reuse nor overwrite.
        """
        if not (directory / MANIFEST_FILENAME).exists():
            if any(not path.match(TEMPORARY_FILE_GLOB) for path in directory.glob("*")):
                raise CswinError(f"{directory} holds files that cswin eval did not make; give another --out")
            return self
        stored = RunManifest.load(directory)
        results = set(stored.iter_result_paths(directory))
        existing_jobs = [job for job in jobs if job.path.exists()]
        if unlisted := [job.path.name for job in existing_jobs if job.path not in results]:
            raise CswinError(
                f"{directory} holds {format_name_list(unlisted)}, which cswin eval did not make; "
                "give another --out"
            )
        if overwrite:
            return None
        if not results:
            return self
        differences = self._find_changed_keys(stored)
        if not differences and (changed := stored._find_changed_code(results)):
            differences.append(f"code in {format_name_list(changed)}")
        if changed := stored.find_changed_sequences(existing_jobs, cache):
            differences.append(f"ground truth or frames of {format_name_list(changed)}")
        if differences:
            raise CswinError(
                f"{directory} holds results made with other {', '.join(differences)}; "
                "give another --out, or --overwrite to discard them"
            )
        verified = {job.sequence.name: cache[job.sequence.name] for job in existing_jobs}
        return replace(stored, label=self.label, sequences=stored.sequences | self.sequences)._with_hashes(
            verified
        )

    def add_result(self, name: str, hashes: SequenceHashes, sources: SourceFiles) -> RunManifest:
        """Record the `hashes` of sequence `name` and the `sources` with which a worker produced a result.

        Raise CswinError if they conflict with those of earlier results, or with the source files on disk.
        """
        if self.sequences[name] not in ("", hashes.fingerprint):
            raise CswinError(f"the frames of {name} changed during the run; run again with --overwrite")
        recorded = self.sources or {}
        added = {path: source for path, source in sources.items() if path not in recorded}
        changed = [
            path for path in sources.keys() - added if sources[path]["sha256"] != recorded[path]["sha256"]
        ]
        if added:
            changed += find_changed_sources(self.tracker["name"], added)
        if changed:
            raise CswinError(
                f"{format_name_list(sorted(changed))} changed after a worker of {self.label} imported it; "
                "restart any Dask workers, and run again"
            )
        # Results from version 1 have no source hashes, so their manifest keeps `sources` as None.
        manifest = self if self.sources is None else replace(self, sources=recorded | added)
        return manifest._with_hashes({name: hashes})

    def iter_result_paths(self, directory: Path) -> Iterator[Path]:
        """Yield the existing result files in `directory` that this manifest lists."""
        for name in self.sequences:
            if self.protocol == "two-way":
                paths = [get_two_way_path(directory, name, backward) for backward in (False, True)]
            else:
                paths = [get_result_path(directory, self.protocol, name)]
            if self.protocol == "anchors":
                yield from paths[0].parent.glob(f"{escape(name)}_{'[0-9]' * 8}.txt")
            else:
                yield from filter(Path.exists, paths)

    def delete_results(self, directory: Path) -> None:
        for result_path in list(self.iter_result_paths(directory)):
            for path in [result_path, *list_sidecar_paths(result_path)]:
                path.unlink(missing_ok=True)

    def find_changed_sequences(self, jobs: Sequence[TrackingJob], cache: HashCache) -> list[str]:
        """Return the sequences of `jobs` whose data differs from the recorded data. This fills `cache`."""

        def compute_hashes(sequence: VideoSequence) -> SequenceHashes:
            name = sequence.name
            recorded = SequenceHashes(self.stat_signatures.get(name, ""), self.sequences.get(name, ""))
            return compute_sequence_hashes(sequence, recorded)

        uncached = {job.sequence.name: job.sequence for job in jobs if job.sequence.name not in cache}
        with ThreadPoolExecutor() as executor:  # file access and hashing release the GIL
            cache.update(zip(uncached, executor.map(compute_hashes, uncached.values()), strict=True))
        changed = set()
        for job in jobs:
            recorded = self.sequences.get(name := job.sequence.name)
            if recorded != cache[name].fingerprint and not _matches_version_1(job, recorded):
                changed.add(name)
        return sorted(changed)

    def _with_hashes(self, hashes: HashCache) -> RunManifest:
        return replace(
            self,
            sequences=self.sequences | {name: value.fingerprint for name, value in hashes.items()},
            stat_signatures=self.stat_signatures
            | {name: value.stat_signature for name, value in hashes.items()},
        )

    def _find_changed_code(self, results: Iterable[Path]) -> list[str]:
        if not is_user_tracker(name := self.tracker.get("name", "")):
            return []
        if self.sources is not None:
            return find_changed_sources(name, self.sources)
        return [path.name for path in _find_newer_files(list_nearby_sources(name), results)]

    def _find_changed_keys(self, other: RunManifest) -> list[str]:
        current, stored = (
            {"suite": manifest.suite, "protocol": manifest.protocol, **manifest.tracker}
            for manifest in (self, other)
        )
        return [key for key in current | stored if current.get(key) != stored.get(key)]


def _matches_version_1(job: TrackingJob, recorded: str | None) -> bool:
    """Version 1 hashed the first, middle and last image. The others must be older than the result."""
    if not isinstance(images := job.sequence.media_paths, tuple):
        return False
    fingerprint = compute_fingerprint(job.sequence, [images[0], images[len(images) // 2], images[-1]])
    return recorded == fingerprint and not _find_newer_files(images, [job.path])


def _find_newer_files(inputs: Iterable[Path], results: Iterable[Path]) -> list[Path]:
    oldest_mtime = min(path.stat().st_mtime_ns for path in results)
    return [path for path in inputs if path.stat().st_mtime_ns > oldest_mtime]


def is_job_complete(job: TrackingJob) -> bool:
    """Return whether the result file has one row per frame, and the sidecar files that the job requires."""
    paths = [job.path, *list_sidecar_paths(job.path)] if job.requires_confidence else [job.path]
    return all(path.is_file() and path.read_bytes().count(b"\n") == len(job) for path in paths)
