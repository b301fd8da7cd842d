# The answer to a question in a telephone menu.
language: en
intents:
  "Yes":
    data:
      - sentences:
          - "(yes|yeah|yep) [please|it is|that's right]"
          - "(correct|that's right|okay|sure)"
  "No":
    data:
      - sentences:
          - "(no|nope) [thanks|thank you|it isn't]"
          - "that's wrong"
