#include "model/block_table.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace gpuguard::preload {
namespace {

struct Block {
  log::Allocation record;
};

TEST(BlockTable, AgreesWithAMap) {
  BlockTable<Block> table;
  std::map<Address, uint64_t> expected;
  std::minstd_rand random(3);
  for (uint64_t step = 1; step < 100'000; ++step) {
    const Address address = (1 + random() % (8 + step / 100)) << 21;
    Block* block = table.Find(address);
    ASSERT_EQ(block != nullptr, expected.contains(address));
    if (block == nullptr) {
      table.Add({{.address = address, .bytes = expected[address] = step, .site = {}}});
    } else {
      ASSERT_EQ(block->record.bytes, expected.extract(address).mapped());
      table.Erase(*block);
    }
  }
  std::map<Address, uint64_t> held;
  table.ForEach([&](const Block& block) { held[block.record.address] = block.record.bytes; });
  EXPECT_EQ(held, expected);
  EXPECT_EQ(table.size(), expected.size());
}

}  // namespace
}  // namespace gpuguard::preload
