// Threads that share out the items of one job after another.
//
// The caller works too, and waits only for items that were taken, never for a thread to show up. So with
// fewer cores than threads a job runs at the speed of those that have a core. Waiting threads spin only
// briefly, so none burns a core while Python runs.
#pragma once
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace mrclab {

class Workers {
public:
    using Job = std::function<void(size_t item, size_t thread)>;

    explicit Workers(size_t count) {
        prepare_to_throw();
        try {
            for (size_t thread = 1; thread < count; ++thread) {
                threads_.emplace_back([this, thread] { serve(thread); });
                // Or the next threads' stacks could take the memory that this one needs to begin.
                wait(finished_, [&] { return started_ == thread; });
            }
        } catch (const std::system_error& error) {
            stop();
            throw std::system_error(error.code(), "only " + std::to_string(threads_.size() + 1) + " of " +
                                                      std::to_string(count) + " threads would start");
        } catch (...) {
            stop();
            throw;
        }
    }

    ~Workers() { stop(); }

    // Runs items 0 to `count` - 1. If any throw, the exception of the lowest is thrown here.
    void run(size_t count, const Job& job) {
        if (threads_.empty() || count == 1) {
            for (size_t item = 0; item < count; ++item) job(item, 0);
            return;
        }
        job_ = &job;
        count_ = count;
        unfinished_ = count;
        untaken_ = count;
        notify(offered_);
        work(0);
        wait(finished_, [&] { return unfinished_ == 0; });
        if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    }

private:
    // Longer than the serial part between two windows usually is, and about the cost of a few wake-ups.
    static constexpr std::chrono::microseconds SPIN{100};

    // A thread's first exception allocates its thread-local data, and glibc aborts if that fails. So this must
    // be done before memory runs out.
    static void prepare_to_throw() { [[maybe_unused]] volatile int touched = std::uncaught_exceptions(); }

    void serve(size_t thread) {
        prepare_to_throw();
        ++started_;
        notify(finished_);
        while (!stopping_) {
            wait(offered_, [&] { return untaken_ > 0 || stopping_; });
            work(thread);
        }
    }

    void work(size_t thread) {
        for (size_t ticket = untaken_; ticket > 0;) {
            if (!untaken_.compare_exchange_weak(ticket, ticket - 1)) continue;
            const size_t item = count_ - ticket;  // the job cannot change while a ticket is held
            try {
                (*job_)(item, thread);
            } catch (...) {
                std::lock_guard lock(mutex_);
                if (!failure_ || item < failed_item_)
                    failure_ = std::current_exception(), failed_item_ = item;
            }
            if (--unfinished_ == 0) notify(finished_);
            ticket = untaken_;
        }
    }

    template <class Condition>
    void wait(std::condition_variable& signal, Condition met) {
        const auto give_up = std::chrono::steady_clock::now() + SPIN;
        while (std::chrono::steady_clock::now() < give_up) {
            if (met()) return;
            std::this_thread::yield();
        }
        std::unique_lock lock(mutex_);
        signal.wait(lock, met);
    }

    void notify(std::condition_variable& signal) {
        // Passing through the lock keeps the signal from falling between a waiter's check and its sleep.
        {
            std::lock_guard lock(mutex_);
        }
        signal.notify_all();
    }

    void stop() {
        stopping_ = true;
        notify(offered_);
        for (std::thread& thread : threads_) thread.join();
    }

    const Job* job_ = nullptr;
    size_t count_ = 0, failed_item_ = 0;
    std::atomic<size_t> untaken_{0}, unfinished_{0}, started_{0};
    std::atomic<bool> stopping_{false};
    std::exception_ptr failure_;
    std::mutex mutex_;
    std::condition_variable offered_, finished_;
    std::vector<std::thread> threads_;
};

}  // namespace mrclab
