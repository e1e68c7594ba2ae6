"""Brings a job's libraries to this node."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from howdah_common.libraries.caller import Caller
from howdah_common.libraries.pins import Pins
from howdah_common.libraries.script_block import script_block
from howdah_engine.protocol.package import CODE, FILES, PICKLE, PackageManifest

if TYPE_CHECKING:
    from howdah_common.libraries.environment import Environment


@dataclass(frozen=True)
class Libraries:
    environment: "Environment"  # Whoever gets it closes it.
    needs_own_server: bool  # The node's fork server may have loaded what it replaces.
    resolved: Pins | None  # They are set if it was this node that resolved them.


def install_libraries(
    package: Path, planned: Pins | None, own: tuple[str, ...], caller: Caller
) -> Libraries | None:
    """Return the job's libraries, if it has any.

    A client's package holds its pins. A job that was uploaded as source has none until its plan
    attempt's node resolves them, with the `own` requirements of its `Job`. Then they are `planned`.
    """
    manifest = PackageManifest.read(package)
    pins, resolved = planned or manifest.libraries, None
    if not pins and not (package / PICKLE).exists():
        pins = resolved = _resolve_upload(package, manifest, own, caller)
    if not pins:
        return None
    from howdah_common.libraries.building import open_environment

    environment = open_environment(pins, package, caller)
    return Libraries(environment, environment.replaces_any, resolved)


def _resolve_upload(
    package: Path, manifest: PackageManifest, own: tuple[str, ...], caller: Caller
) -> Pins | None:
    script = package / CODE / (manifest.entry or "")
    if not (own or manifest.requirements_file or script_block(script)):
        return None
    from howdah_common.libraries.requirements import Requirements
    from howdah_common.libraries.resolver import resolve

    requirements = Requirements(current_folder=package / FILES)
    requirements.add_script(script)
    requirements.add_list(own, package / CODE)
    if manifest.requirements_file:
        requirements.add_file(package / FILES / manifest.requirements_file)
    resolution = resolve(requirements, caller, package=package)
    resolution.close()
    return resolution.pins
