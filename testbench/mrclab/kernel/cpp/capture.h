// One host's frames as a pcapng file: an interface per port, nanosecond times, a direction on each frame.
#pragma once
#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>

#include "packet.h"

namespace mrclab {

class Capture {
public:
    enum Direction : uint32_t { INBOUND = 1, OUTBOUND = 2 };  // as in the epb_flags option

    Capture(std::string path, uint32_t ports) : path_(std::move(path)) {
        block(SECTION_HEADER, [&] {
            put<uint32_t>(0x1A2B3C4D);  // byte order
            put<uint16_t>(1);           // version 1.0
            put<uint16_t>(0);
            put<int64_t>(-1);  // the section's length is not known
        });
        for (uint32_t port = 0; port < ports; ++port) {
            block(INTERFACE, [&] {
                put<uint16_t>(LINKTYPE_ETHERNET);
                put<uint16_t>(0);
                put<uint32_t>(Packet::MAX_BYTES);
                const std::string name = "port" + std::to_string(port);
                const uint8_t decimal_places = 9;
                option(IF_NAME, name.data(), name.size());
                option(IF_TSRESOL, &decimal_places, 1);
                option(END_OF_OPTIONS, "", 0);
            });
        }
        write("wb");
    }

    void record(const Packet& packet, uint32_t port, Direction direction, Time time) {
        block(ENHANCED_PACKET, [&] {
            const uint64_t ns = time / NANOSECOND;
            put<uint32_t>(port);
            put<uint32_t>(ns >> 32);
            put<uint32_t>(ns & 0xFFFFFFFF);
            put<uint32_t>(packet.length);  // captured
            put<uint32_t>(packet.length);  // on the wire
            padded(packet.data, packet.length);
            option(EPB_FLAGS, &direction, sizeof direction);
            option(END_OF_OPTIONS, "", 0);
        });
        if (buffer_.size() >= BUFFER_BYTES) flush();
    }

    void flush() {
        if (!buffer_.empty()) write("ab");
    }

private:
    static constexpr size_t BUFFER_BYTES = 24 * 1024;
    static constexpr uint32_t SECTION_HEADER = 0x0A0D0D0A, INTERFACE = 1, ENHANCED_PACKET = 6;
    static constexpr uint16_t LINKTYPE_ETHERNET = 1, END_OF_OPTIONS = 0, IF_NAME = 2, IF_TSRESOL = 9,
                              EPB_FLAGS = 2;

    // The file is open only while it is written: a fabric can have more hosts than a process has descriptors.
    // A full disk must not cost the run, so the capture ends there, and its name gets the suffix ".cut".
    void write(const char* mode) {
        if (!cut_) {
            std::FILE* file = std::fopen(path_.c_str(), mode);
            const size_t size = buffer_.size();
            const bool written = file && std::fwrite(buffer_.data(), 1, size, file) == size;
            const bool closed = file && std::fclose(file) == 0;
            if (!written || !closed) cut(errno);
        }
        buffer_.clear();
    }

    void cut(int error) {
        const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
        cut_ = full && std::rename(path_.c_str(), (path_ + ".cut").c_str()) == 0;
        if (!cut_) throw std::system_error(error, std::generic_category(), "cannot write " + path_);
    }

    template <class Body>
    void block(uint32_t type, Body body) {
        const size_t start = buffer_.size();
        put(type);
        put<uint32_t>(0);
        body();
        const auto length = static_cast<uint32_t>(buffer_.size() - start + 4);
        std::memcpy(&buffer_[start + 4], &length, sizeof length);
        put(length);
    }

    void option(uint16_t code, const void* value, size_t size) {
        put(code);
        put(static_cast<uint16_t>(size));
        padded(value, size);
    }

    void padded(const void* bytes, size_t size) {
        buffer_.append(static_cast<const char*>(bytes), size).append(-size % 4, '\0');
    }

    template <class Integer>
    void put(Integer value) {
        buffer_.append(reinterpret_cast<const char*>(&value), sizeof value);
    }

    const std::string path_;
    std::string buffer_;
    bool cut_ = false;
};

}  // namespace mrclab
