// Match-action tables. A key is a few 64-bit words; a row is an action's id and then its data.
#pragma once
#include "runtime.h"

enum class Inserted : int { ok, duplicate, full };

// Every match kind is this test on each word of the key.
struct WordTest {
    u64 mask, low, high;

    bool passes(u64 word) const { return (word & mask) - low <= high - low; }
    bool operator==(const WordTest&) const = default;
};

class Table {
public:
    // A record is a rank (the highest wins), a WordTest for each word of the key, and a row.
    virtual Inserted insert(const u64* record) = 0;

protected:
    ~Table() = default;
};

template <int KeyWords, int RowWords>
struct Record {
    u64 rank;
    std::array<WordTest, KeyWords> tests;
    std::array<u64, RowWords> row;

    explicit Record(const u64* words) { std::memcpy(static_cast<void*>(this), words, sizeof *this); }
};

// Ternary and range tables: a scan in order of priority.
template <int KeyWords, int RowWords>
class PriorityTable final : public Table {
    using Entry = Record<KeyWords, RowWords>;

public:
    explicit PriorityTable(u64 capacity) : capacity_(capacity) {}

    const u64* find(const std::array<u64, KeyWords>& key) const {
        for (const Entry& entry : entries_) {
            bool hit = true;
            for (int i = 0; i < KeyWords; ++i) hit &= entry.tests[i].passes(key[i]);
            if (hit) return entry.row.data();
        }
        return nullptr;
    }

    Inserted insert(const u64* record) override {
        Entry entry(record);
        auto place = entries_.begin();
        for (; place != entries_.end() && place->rank >= entry.rank; ++place)
            if (place->rank == entry.rank && place->tests == entry.tests) return Inserted::duplicate;
        if (entries_.size() == capacity_) return Inserted::full;
        entries_.insert(place, entry);
        return Inserted::ok;
    }

private:
    std::vector<Entry> entries_;
    u64 capacity_;
};

// Exact and LPM tables: one hash table for each prefix length in use, tried from the longest.
template <int KeyWords, int RowWords>
class PrefixTable final : public Table {
    using Key = std::array<u64, KeyWords>;

public:
    explicit PrefixTable(u64 capacity) : capacity_(capacity) {}

    const u64* find(const Key& key) const {
        for (const Level& level : levels_) {
            Key prefix;
            for (int i = 0; i < KeyWords; ++i) prefix[i] = key[i] & level.mask[i];
            if (u32 found = level.slots[probe(level, prefix)]) return entries_[found - 1].row.data();
        }
        return nullptr;
    }

    Inserted insert(const u64* words) override {
        Record<KeyWords, RowWords> record(words);
        Key mask, prefix;
        for (int i = 0; i < KeyWords; ++i) {
            mask[i] = record.tests[i].mask;
            prefix[i] = record.tests[i].low;
        }
        auto level = std::ranges::find_if(levels_, [&](const Level& l) { return l.length <= record.rank; });
        bool known = level != levels_.end() && level->length == record.rank;
        if (known && level->slots[probe(*level, prefix)]) return Inserted::duplicate;
        if (entries_.size() == capacity_) return Inserted::full;
        if (!known) level = levels_.insert(level, Level{record.rank, mask});

        if (2 * ++level->used > level->slots.size()) grow(*level);
        entries_.push_back({prefix, record.row});
        level->slots[probe(*level, prefix)] = entries_.size();
        return Inserted::ok;
    }

private:
    struct Entry {
        Key prefix;
        std::array<u64, RowWords> row;
    };

    struct Level {
        u64 length;
        Key mask;
        u32 used = 0;
        u32 shift = 63;                                // keeps as many top bits of a hash as index `slots`
        std::vector<u32> slots = std::vector<u32>(2);  // 1 + an index of entries_, or 0; at most half full
    };

    // The slot that holds the prefix, or the empty one where it belongs.
    size_t probe(const Level& level, const Key& prefix) const {
        u64 hash = 0;
        for (u64 word : prefix) hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        for (size_t slot = hash >> level.shift;; slot = (slot + 1) & (level.slots.size() - 1)) {
            u32 found = level.slots[slot];
            if (!found) return slot;
            // Not the arrays' own ==, which calls memcmp.
            u64 difference = 0;
            for (int i = 0; i < KeyWords; ++i) difference |= entries_[found - 1].prefix[i] ^ prefix[i];
            if (!difference) return slot;
        }
    }

    void grow(Level& level) {
        std::vector<u32> old(2 * level.slots.size());
        old.swap(level.slots);
        --level.shift;
        for (u32 found : old)
            if (found) level.slots[probe(level, entries_[found - 1].prefix)] = found;
    }

    std::vector<Level> levels_;
    std::vector<Entry> entries_;
    u64 capacity_;
};
