#include "server/transport/queue.h"

namespace sparseops {

absl::Status JobQueue::FullError() const {
  return Retryable(absl::ResourceExhaustedError(
      Cat("the queue of ", name_, " is full, with ", limit_, " calls (--max-queue)")));
}

absl::Status JobQueue::CheckCapacity(Duration time_left) const {
  const int64_t size = size_;
  if (size >= limit_) return FullError();
  // Half of the time is left for the call itself, the network and errors in the estimate.
  const Duration expected = wait();
  if (size == 0 || expected <= time_left / 2) return absl::OkStatus();
  const auto milliseconds = [](Duration time) { return static_cast<double>(time.count()) / 1e6; };
  return Retryable(absl::ResourceExhaustedError(
      Cat("the queue of ", name_, " would take ", milliseconds(expected), " ms on ", threads_,
          " threads (--threads), but the deadline is in ", milliseconds(time_left), " ms")));
}

absl::Status JobQueue::Push(Job& job, Duration time_left) {
  const absl::MutexLock lock(&mutex_);
  RETURN_IF_ERROR(CheckCapacity(time_left));
  jobs_.push_back(&job);
  ++size_;
  return absl::OkStatus();
}

void JobQueue::PushFront(Job& job) {
  const absl::MutexLock lock(&mutex_);
  jobs_.push_front(&job);
  ++size_;
}

Job* JobQueue::Pop() {
  if (size_ == 0) return nullptr;
  const absl::MutexLock lock(&mutex_);
  if (jobs_.empty()) return nullptr;
  Job* const job = jobs_.front();
  jobs_.pop_front();
  --size_;
  return job;
}

void JobQueue::ObserveJobTime(Duration time) {
  // This is a moving mean, so it does no harm if a race loses an update.
  const int64_t mean = mean_nanoseconds_.load(std::memory_order_relaxed);
  mean_nanoseconds_.store(mean + (time.count() - mean) / 8, std::memory_order_relaxed);
}

absl::Status Lane::Submit(Job& job, JobQueue::Duration time_left) {
  {
    const absl::MutexLock lock(&mutex_);
    if (free_turns_ == 0) return queue_.Push(job, time_left);
    --free_turns_;
  }
  Start(job);
  return absl::OkStatus();
}

void Lane::Start(Job& job) {
  pool_.Schedule([this, &job] { Work(&job); });
}

void Lane::Work(Job* job) {
  while (job != nullptr) {
    Turn turn;
    {
      const absl::MutexLock lock(&mutex_);
      turn.start = Clock::now();
      turns_.push_back(&turn);
    }
    job->Run([&] {
      const absl::MutexLock lock(&mutex_);
      if (Job* next = EndTurn(turn)) Start(*next);
    });
    const absl::MutexLock lock(&mutex_);
    if (turn.ran_long) --long_jobs_;
    job = EndTurn(turn);
  }
}

Job* Lane::EndTurn(Turn& turn) {
  if (std::erase(turns_, &turn) == 0) return nullptr;
  queue_.ObserveJobTime(Clock::now() - turn.start);
  Job* const next = queue_.Pop();
  if (next == nullptr) ++free_turns_;
  return next;
}

void Lane::EndLongTurns(Clock::time_point now) {
  const absl::MutexLock lock(&mutex_);
  while (!turns_.empty() && turns_.front()->start + kLongTurn <= now && long_jobs_ < kMaxLongJobs) {
    ++long_jobs_;
    turns_.front()->ran_long = true;
    if (Job* next = EndTurn(*turns_.front())) Start(*next);
  }
}

void Lane::Resume(Job& job) {
  if (free_turns_ == 0) return queue_.PushFront(job);
  --free_turns_;
  Start(job);
}

bool Lane::IsStuck(const void* lock) {
  const absl::MutexLock guard(&mutex_);
  const auto line = lines_.find(lock);
  return line != lines_.end() && line->second.stuck;
}

bool Lane::MarkStuck(const void* lock, bool is_first) {
  const absl::MutexLock guard(&mutex_);
  const auto [line, is_new] = lines_.try_emplace(lock);
  line->second.stuck = true;
  return is_first || is_new;
}

absl::Status Lane::Park(const void* lock, Job& job) {
  const absl::MutexLock guard(&mutex_);
  const auto [line, is_new] = lines_.try_emplace(lock);
  if (is_new) {
    Resume(job);
  } else if (std::ssize(line->second.parked) < queue_.limit()) {
    line->second.parked.push_back(&job);
    ++parked_;
  } else {
    return queue_.FullError();
  }
  return absl::OkStatus();
}

void Lane::LeaveLine(const void* lock) {
  const absl::MutexLock guard(&mutex_);
  Line& line = lines_.at(lock);
  if (line.parked.empty()) return void(lines_.erase(lock));
  line.stuck = false;
  Resume(*line.parked.front());
  line.parked.pop_front();
  --parked_;
}

}  // namespace sparseops
