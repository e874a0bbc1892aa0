"""Runs the services of a Compose configuration from a buildah image, without a Docker engine.

Each service gets the image's user, a read-only root, its volumes, and a host name that resolves to
a loopback address. All share one network namespace, which has no other interface.
"""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

type Service = dict[str, Any]
"""An entry of `services` in the output of `docker-compose config`."""


def run_buildah(*arguments: str) -> str:
    """Run `buildah ARGUMENTS`, and return its standard output."""
    command = ["buildah", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def unescape_dollars(text: str) -> str:
    """Return `text` as a container receives it: Compose prints a literal $ doubled."""
    return text.replace("$$", "$")


class Sandbox(ExitStack):
    """A container of `image_name`, with its volumes and logs in `directory`.

    It moves the calling process into a new network namespace. Closing it stops every service.
    """

    def __init__(self, image_name: str, directory: Path, host_names: list[str]) -> None:
        super().__init__()
        self.directory = directory
        self.processes: dict[str, subprocess.Popen] = {}
        description = json.loads(run_buildah("inspect", "--type=image", image_name))
        self._image_config = description["OCIv1"]["config"]
        container = run_buildah("from", "--pull-never", image_name)
        self.callback(run_buildah, "rm", container)
        self._root = Path(run_buildah("mount", container))
        # An engine creates the mount points before it makes the root read-only.
        (self._root / "catalogue").mkdir()
        (self._root / "etc/hosts").write_text(
            "".join(
                f"127.0.0.{index} {name}\n"
                for index, name in enumerate(["localhost", *host_names], start=1)
            )
        )
        os.unshare(os.CLONE_NEWNET)
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    def run_command(
        self, host_name: str, service: Service, command: list[str], **options: Any
    ) -> subprocess.CompletedProcess:
        """Run `command` with the volumes and environment of `service`. `options` go to `run`."""
        return subprocess.run(
            self._wrap_command(host_name, service, command),
            env=self._get_environment(service),
            text=True,
            **options,
        )

    def start_service(self, host_name: str, service: Service) -> None:
        """Start the command of `service`, with its output in HOST_NAME.log."""
        with (self.directory / f"{host_name}.log").open("a") as log_file:
            self.processes[host_name] = process = subprocess.Popen(
                self._wrap_command(host_name, service, service["command"]),
                env=self._get_environment(service),
                stdout=log_file,
                stderr=log_file,
            )
        self.callback(process.wait)
        self.callback(process.kill)

    def is_healthy(self, host_name: str, service: Service) -> bool:
        """Return whether the health check of `service` succeeds."""
        kind, *command = service["healthcheck"]["test"]
        if kind == "CMD-SHELL":
            command = ["sh", "-c", *command]
        return self.run_command(host_name, service, command, capture_output=True).returncode == 0

    def _get_environment(self, service: Service) -> dict[str, str]:
        environment = dict(entry.split("=", 1) for entry in self._image_config["Env"])
        # An engine takes HOME from the image's /etc/passwd.
        environment["HOME"] = "/home/rulegen"
        for name, value in service.get("environment", {}).items():
            environment[name] = unescape_dollars(value)
        return environment

    def _wrap_command(self, host_name: str, service: Service, command: list[str]) -> list[str]:
        """Return the bubblewrap command line that runs `command` as `host_name`."""
        volumes = {
            target: {"type": "volume", "source": host_name + target.replace("/", "-")}
            for target in self._image_config["Volumes"]
        }
        volumes |= {volume["target"]: volume for volume in service.get("volumes", [])}
        mount_options = []
        for target, volume in sorted(volumes.items()):
            source = volume["source"]
            if volume["type"] == "volume":
                source = self._create_volume(source, target)
            mount_options += ["--ro-bind" if volume.get("read_only") else "--bind", source, target]
        user = self._image_config["User"]
        return [
            shutil.which("bwrap") or "bwrap",
            *("--ro-bind", str(self._root), "/", "--proc", "/proc", "--ro-bind", "/sys", "/sys"),
            *("--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm", *mount_options),
            *("--unshare-pid", "--unshare-uts", "--hostname", host_name, "--die-with-parent"),
            *("--chdir", self._image_config["WorkingDir"]),
            *("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"),
            *map(unescape_dollars, command),
        ]

    def _create_volume(self, name: str, target: str) -> str:
        """Return the path of the volume `name`. A new one copies `target` from the image."""
        path = self.directory / "volumes" / name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            subprocess.run(["cp", "--archive", f"{self._root}{target}", path], check=True)
        return str(path)
