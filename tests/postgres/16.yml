# A release from before May 2025, whose pgoutput can lose the changes of a table that was published late.
channels:
  - conda-forge
dependencies:
  - postgresql=16.4
