# An account or telephone number, read out digit by digit.
language: en
intents:
  Number:
    data:
      - sentences:
          - "[it's|my number is] {number}"
lists:
  number:
    digits: {from: 4, to: 12}
