# Lights, covers, timers and volume. Put your own rooms and devices in the lists at the end.
# Home Assistant's built-in agent understands each sentence as it is transcribed.
language: en
skip_words: [please]
intents:
  HassTurnOn:
    data:
      - sentences:
          - "<turn> on [the] {name}"
          - "<turn> [the] {name} on"
      - sentences:
          - "<turn> on <lights>"
          - "<turn> <lights> on"
        slots: {domain: light}
      - sentences:
          - "(open|raise) <covers>"
        slots: {domain: cover}
  HassTurnOff:
    data:
      - sentences:
          - "<turn> off [the] {name}"
          - "<turn> [the] {name} off"
      - sentences:
          - "<turn> off <lights>"
          - "<turn> <lights> off"
        slots: {domain: light}
      - sentences:
          - "(close|lower) <covers>"
        slots: {domain: cover}
  HassLightSet:
    data:
      - sentences:
          - "set <lights> [brightness] to {percent:brightness} percent"
          - "set <lights> to {color}"
  HassSetPosition:
    data:
      - sentences:
          - "set <covers> to {percent:position} percent"
  HassStartTimer:
    data:
      - sentences:
          - "(set|start) [a] timer for <duration>"
          - "(set|start) [a] <duration> timer"
  HassCancelTimer:
    data:
      - sentences:
          - "(cancel|stop) [the] timer"
  HassSetVolume:
    data:
      - sentences:
          - "set [the] volume to {percent:volume_level} [percent]"
  HassSetVolumeRelative:
    data:
      - sentences:
          - "[turn] [the] volume {volume_step}"
          - "turn {volume_step} [the] volume"
expansion_rules:
  turn: "(turn|switch)"
  lights: "[the] ({area} light[s]|light[s] in [the] {area})"
  covers: "[the] ({area} {device_class}|{device_class} in [the] {area})"
  duration: "({1..24:hours} hour[s]|{1..90:minutes} minute[s]|{1..90:seconds} second[s])"
lists:
  percent:
    range: {from: 0, to: 100}
  color:
    values: [white, red, orange, yellow, green, blue, purple, pink]
  device_class:
    values:
      - {in: "blind[s]", out: blind}
      - {in: "curtain[s]", out: curtain}
      - {in: "shutter[s]", out: shutter}
  volume_step:
    values: [up, down]
  area:
    values: [kitchen, living room, bedroom, bathroom, office, garage]
  name:
    values: [desk lamp, ceiling fan, coffee maker, television]
