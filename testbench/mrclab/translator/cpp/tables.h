// Match-action tables. A key is a few 64-bit words; a call is an action's id and then its data.
#pragma once
#include "runtime.h"

enum class Inserted : int { ok, duplicate, full };

// Every match kind is this test on each word of the key.
struct WordTest {
    u64 mask, low, high;

    bool passes(u64 word) const { return (word & mask) - low <= high - low; }
    bool operator==(const WordTest&) const = default;
};

// What an entry of a plain table leads to: one call.
template <int CallWords>
struct Call {
    std::array<u64, CallWords> words;

    explicit Call(const u64* from) { std::copy_n(from, CallWords, words.begin()); }
    const u64* choose(u64) const { return words.data(); }
};

// And with an action selector: a count, then that many calls. One of weight n is there n times, as in BMv2.
template <int CallWords>
struct Group {
    std::vector<u64> words;

    explicit Group(const u64* from) : words(from + 1, from + 1 + from[0] * CallWords) {}
    const u64* choose(u64 hash) const { return &words[hash % (words.size() / CallWords) * CallWords]; }
};

class Table {
public:
    // A record is a rank (the highest wins), a WordTest for each word of the key, and a Call or a Group.
    virtual Inserted insert(const u64* record) = 0;
    // Takes out the entry with the record's rank and tests. False: there is none.
    virtual bool remove(const u64* record) = 0;

protected:
    ~Table() = default;
};

template <int KeyWords>
struct Match {
    static constexpr int kWords = 1 + 3 * KeyWords;

    u64 rank;
    std::array<WordTest, KeyWords> tests;

    explicit Match(const u64* record) { std::memcpy(static_cast<void*>(this), record, sizeof *this); }
    bool operator==(const Match&) const = default;
};

// Ternary and range tables: a scan in order of priority.
template <int KeyWords, class Row>
class PriorityTable final : public Table {
public:
    explicit PriorityTable(u64 capacity) : capacity_(capacity) {}

    const Row* find(const std::array<u64, KeyWords>& key) const {
        for (const Entry& entry : entries_) {
            bool hit = true;
            for (int i = 0; i < KeyWords; ++i) hit &= entry.match.tests[i].passes(key[i]);
            if (hit) return &entry.row;
        }
        return nullptr;
    }

    Inserted insert(const u64* record) override {
        const Match<KeyWords> match(record);
        auto place = entries_.begin();
        for (; place != entries_.end() && place->match.rank >= match.rank; ++place)
            if (place->match == match) return Inserted::duplicate;
        if (entries_.size() == capacity_) return Inserted::full;
        entries_.insert(place, {match, Row(record + match.kWords)});
        return Inserted::ok;
    }

    bool remove(const u64* record) override {
        const Match<KeyWords> match(record);
        return std::erase_if(entries_, [&](const Entry& entry) { return entry.match == match; });
    }

private:
    struct Entry {
        Match<KeyWords> match;
        Row row;
    };

    std::vector<Entry> entries_;
    u64 capacity_;
};

// Exact and LPM tables: one hash table for each prefix length in use, tried from the longest.
template <int KeyWords, class Row>
class PrefixTable final : public Table {
    using Key = std::array<u64, KeyWords>;

public:
    explicit PrefixTable(u64 capacity) : room_(capacity) {}

    const Row* find(const Key& key) const {
        for (const Level& level : levels_) {
            Key prefix;
            for (int i = 0; i < KeyWords; ++i) prefix[i] = key[i] & level.mask[i];
            if (u32 found = level.slots[level.probe(prefix)]) return &level.entries[found - 1].row;
        }
        return nullptr;
    }

    Inserted insert(const u64* record) override {
        const Match<KeyWords> match(record);
        const Key prefix = column(match, &WordTest::low);
        auto level = std::ranges::find_if(levels_, [&](const Level& l) { return l.length <= match.rank; });
        bool known = level != levels_.end() && level->length == match.rank;
        if (known && level->slots[level->probe(prefix)]) return Inserted::duplicate;
        if (!room_) return Inserted::full;
        if (!known) level = levels_.insert(level, Level{match.rank, column(match, &WordTest::mask)});

        --room_;
        level->entries.push_back({prefix, Row(record + match.kWords)});
        if (2 * level->entries.size() > level->slots.size()) {
            --level->shift;
            level->index();
        }
        level->slots[level->probe(prefix)] = level->entries.size();
        return Inserted::ok;
    }

    bool remove(const u64* record) override {
        const Match<KeyWords> match(record);
        const auto level = std::ranges::find(levels_, match.rank, &Level::length);
        if (level == levels_.end()) return false;
        const u32 found = level->slots[level->probe(column(match, &WordTest::low))];
        if (!found) return false;
        ++room_;
        level->entries.erase(level->entries.begin() + found - 1);
        level->index();
        return true;
    }

private:
    struct Entry {
        Key prefix;
        Row row;
    };

    struct Level {
        u64 length;
        Key mask;
        u32 shift = 63;                                // keeps as many top bits of a hash as index `slots`
        std::vector<u32> slots = std::vector<u32>(2);  // 1 + an index of `entries`, or 0; at most half full
        std::vector<Entry> entries = {};

        // The slot that holds the prefix, or the empty one where it belongs.
        size_t probe(const Key& prefix) const {
            u64 hash = 0;
            for (u64 word : prefix) hash = (hash ^ word) * 0x9e3779b97f4a7c15;
            for (size_t slot = hash >> shift;; slot = (slot + 1) & (slots.size() - 1)) {
                u32 found = slots[slot];
                if (!found) return slot;
                // Not the arrays' own ==, which calls memcmp.
                u64 difference = 0;
                for (int i = 0; i < KeyWords; ++i) difference |= entries[found - 1].prefix[i] ^ prefix[i];
                if (!difference) return slot;
            }
        }

        void index() {
            slots.assign(size_t(1) << (64 - shift), 0);
            for (u32 i = 0; i < entries.size(); ++i) slots[probe(entries[i].prefix)] = i + 1;
        }
    };

    static Key column(const Match<KeyWords>& match, u64 WordTest::*part) {
        Key key;
        for (int i = 0; i < KeyWords; ++i) key[i] = match.tests[i].*part;
        return key;
    }

    std::vector<Level> levels_;
    u64 room_;
};
