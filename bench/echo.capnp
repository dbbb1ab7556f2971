# The least that a Cap'n Proto call can do: the yardstick in wire.cpp.
@0xbc1f4cb627a7f9b4;

interface Echo {
  echo @0 (data :Data) -> (data :Data);
}
