"""A real microphone without a sound card: PortAudio hears whatever is played into PulseAudio."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from servers import wait_until


@dataclass(frozen=True)
class VirtualMicrophone:
    env: dict[str, str]  # A process with this environment has it as its default input.
    sound_server: subprocess.Popen

    def play(self, path):
        """Speak a WAV or FLAC file into the microphone, and return when it has been said."""
        command = ["paplay", "--device=mic", "--latency-msec=500", str(path)]
        subprocess.run(command, env=self.env, check=True, timeout=120)


@contextmanager
def running_microphone(folder, channels=1):
    socket = folder / "pulse.sock"
    alsa_config = folder / "alsa.conf"
    alsa_config.write_text("pcm.!default { type pulse }\nctl.!default { type pulse }\n")
    env = os.environ | {
        "PULSE_SERVER": f"unix:{socket}",
        "PULSE_SOURCE": "mic.monitor",
        "ALSA_CONFIG_PATH": str(alsa_config),
    }
    command = [
        "pulseaudio",
        "-n",
        "--daemonize=no",
        "--exit-idle-time=-1",
        "--use-pid-file=no",
        "--disable-shm",
        "--log-level=error",
        f"--load=module-native-protocol-unix socket={socket} auth-anonymous=1",
        f"--load=module-null-sink sink_name=mic rate=16000 channels={channels} format=s16le"
        " norewinds=1",
    ]
    private = {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    with subprocess.Popen(command, env=env | private) as sound_server:
        try:
            wait_until(socket.exists, "PulseAudio's socket")
            yield VirtualMicrophone(env, sound_server)
        finally:
            sound_server.kill()
